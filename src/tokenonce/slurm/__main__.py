"""`python -m tokenonce.slurm STAGE JOB.json RESOURCES_JSON`: the local rule that stands for a GPU job."""

import json
import signal
import sys
from pathlib import Path

from tokenonce.job.runner import run_job
from tokenonce.slurm.supervisor import supervise

if __name__ == "__main__":
    stage, path, resources = sys.argv[1:]
    try:
        sys.exit(run_job(Path(path), lambda job: supervise(stage, job, json.loads(resources))))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
