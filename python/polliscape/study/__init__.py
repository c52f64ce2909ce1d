"""The study file, its steps, provenance and the report."""
