"""The `assemble` stage: a dataset as a selection of documents over shards. No token is copied."""
