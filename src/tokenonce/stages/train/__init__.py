"""Training, on one process or many. `job` imports no torch, so that it hears a signal from its first moment."""
