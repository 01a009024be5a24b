"""All that knows Snakemake: what the rules call, and what the terminal shows."""
