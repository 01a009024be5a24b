"""Slurm: what to ask it for, and the supervisor that sees a GPU job through to its end."""
