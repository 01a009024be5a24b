"""Selections over shards: duplicates, and documents that share text with a task. Nothing here tokenizes."""
