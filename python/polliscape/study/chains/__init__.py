"""The chains of steps that a study can run. Each module has `build(context)`."""
