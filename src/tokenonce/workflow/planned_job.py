"""One of Snakemake's jobs for a stage, and its command. A node knows no more of the plan than this."""

import json
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.config.cluster import Queue
from tokenonce.job.stages import STAGES
from tokenonce.workflow.places import JobName, Places


@dataclass
class PlannedJob:
    name: JobName
    keys: list[str] = field(default_factory=list)  # of its items
    threads: int = 1
    resources: Json = field(default_factory=dict)
    queue: Queue | None = None  # where Slurm runs it, if it does

    @property
    def is_supervised(self) -> bool:
        """Snakemake's job then only submits the real one, and sees it through."""
        return self.queue is not None and STAGES[self.name.stage].place == "gpu"


def shell_line(job: PlannedJob, places: Places, threads: int, resources: Json) -> str:
    """`threads` and `resources` are Snakemake's, so that its --set-threads and --set-resources count."""
    if job.is_supervised:
        path = Path(places.file(job.name, "json")).absolute()
        return shlex.join([sys.executable, "-m", "tokenonce.slurm", job.name.stage, str(path), json.dumps(resources)])
    return f"TOKENONCE_THREADS={max(threads, 1)} bash {shlex.quote(str(places.file(job.name, 'sh')))}"
