"""Public example data, and the simulated example."""
