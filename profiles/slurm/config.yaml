# snakemake --profile profiles/slurm
# Partitions, accounts and limits belong in a cluster file (config/clusters/), not here. See docs/clusters.md.
executor: slurm

# The cluster file's `max_jobs` is the real limit.
jobs: 10000
# Each GPU job has a sleeping supervisor on this host, which counts as a local job.
cores: 1000
local-cores: 1000

# Its default is 40 s. The plugin adds 10 s to this wait after each check at which no job had ended.
slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2
slurm-jobname-prefix: tokenonce
slurm-keep-successful-logs: true
latency-wait: 60

# One run's failure should not hold up the others.
keep-going: true

# Do not add `default-resources`: with any entry, every job asks for `--mem`, which some sites refuse.
