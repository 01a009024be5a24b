"""The `classify` stage: a classifier's scores for the stored ids of each piece."""
