"""The `tokenize_classifier` stage: all of a classifier's work that needs no GPU."""
