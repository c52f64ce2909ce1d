"""Models of wild-bee visits from the land cover round a site."""
