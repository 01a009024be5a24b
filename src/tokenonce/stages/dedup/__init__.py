"""The stage `dedup`: which of a dataset's documents repeat another. Nothing here tokenizes."""
