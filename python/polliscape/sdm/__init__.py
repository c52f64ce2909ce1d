"""Species distribution models."""
