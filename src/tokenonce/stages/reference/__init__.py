"""The `reference` stage: the log-probabilities that a run's starting model gives each side of its pairs."""
