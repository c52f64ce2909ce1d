"""Rasters, grids, tables and occurrence records."""
