"""Text and tokens: reading files, tokenizers, and the formats of pieces, shards and datasets."""
