# What `--profile profiles/slurm` uses when no cluster is named. Copy it, or start a file with `extends: default`.
# docs/clusters.md explains each setting, and `tokenonce doctor` checks the file against your cluster.
download: {local: true}
cpu: {partition: cpu, cpus: 4, runtime: 1h}
gpu: {partition: gpu, gpus_per_node: 1, cpus: 4, runtime: 1h}
max_jobs: 100
