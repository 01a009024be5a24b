# Snakemake applies this to every run. The store, not Snakemake's metadata, decides what is up to date.
rerun-triggers: [mtime]
rerun-incomplete: true
scheduler: greedy
