"""Building, scoring and saving models. Each starts from its origin, which `origin.py` describes."""
