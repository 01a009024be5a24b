"""Scoring stored models. Each score is a record of its own, keyed by the model's content and the data's."""
