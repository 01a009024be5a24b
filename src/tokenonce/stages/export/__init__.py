"""The `export` stage: a dataset's tokens copied into the files of other trainers. And reading such files."""
