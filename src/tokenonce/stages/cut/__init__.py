"""The stage `cut`: raw files into pieces of text."""
