"""`python -m tokenonce.slurm STAGE TASK.json RESOURCES_JSON`: the local rule that stands for a GPU job."""

import json
import signal
import sys
from pathlib import Path

from tokenonce.job.runner import run_job
from tokenonce.slurm.supervisor import supervise

if __name__ == "__main__":
    stage, path, resources = sys.argv[1:]
    try:
        sys.exit(run_job(Path(path), lambda task: supervise(stage, task, json.loads(resources))))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
