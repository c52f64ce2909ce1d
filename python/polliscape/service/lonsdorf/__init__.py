"""The Lonsdorf model from land cover, as InVEST computes it, and what-if maps built on it."""
