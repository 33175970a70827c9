"""Many files: discovery, workers and resuming."""
