"""The gate: all that can be known to fail about a run, found on a CPU before the run takes a GPU."""
