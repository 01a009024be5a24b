"""Planning the data: from files to sources, shards, datasets and exports, and what may then be discarded."""
