"""From a dataset's tokens to what a model is given: sequences, their order, masks and targets. NumPy only."""
