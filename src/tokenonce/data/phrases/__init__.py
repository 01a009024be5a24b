"""Finding phrases in token shards, without the text that they were made from."""
