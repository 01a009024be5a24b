"""Training, on one process or many. `worker` imports no torch, so that it hears a signal from its first moment."""
