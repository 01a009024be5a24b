"""The `score_documents` stage: a number for each document, from its text or from a field of its record."""
