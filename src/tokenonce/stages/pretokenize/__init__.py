"""The `pretokenize` rule: one cleaned piece into one shard."""
