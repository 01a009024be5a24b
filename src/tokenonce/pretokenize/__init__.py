"""Cleaned text into token shards, and training a tokenizer on it."""
