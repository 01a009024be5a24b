"""Tokenizers: taking one into the store, and turning text into its ids."""
