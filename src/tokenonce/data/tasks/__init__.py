"""A task's way from its files to token ids, on a CPU. The GPU job reads only those ids."""
