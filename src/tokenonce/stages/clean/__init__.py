"""Cutting raw files into pieces, and cleaning the pieces."""
