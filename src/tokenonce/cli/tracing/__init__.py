"""The parts of `tokenonce trace`."""
