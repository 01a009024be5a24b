"""Where a workflow's files are: the jobs' own under `.tokenonce/`, and the patterns by which rules name them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tokenonce.store.ledger import PROJECT_FOLDER

JOBS_FOLDER, LOGS_FOLDER = PROJECT_FOLDER / "jobs", PROJECT_FOLDER / "logs"
# In place of a command's name. No job runs for these: they are what dry runs and pictures of the graph show.
STORED, PLANNED = "stored", "planned"


@dataclass(frozen=True)
class JobName:
    """Its fields are the wildcards of a stage's rule."""

    launch: str
    stage: str
    job: str


@dataclass(frozen=True)
class Places:
    module: str | None  # each `module` of a workflow has folders of its own

    def jobs_folder(self, launch: str) -> Path:
        return JOBS_FOLDER / self._suffixed(launch)

    def logs_folder(self, launch: str) -> Path:
        return LOGS_FOLDER / self._suffixed(launch)

    def file(self, name: JobName, ending: str) -> Path:
        return self.jobs_folder(name.launch) / name.stage / f"{name.job}.{ending}"

    def receipt(self, name: JobName) -> str:
        """A job's only output. Snakemake deletes outputs freely, so nothing in the store may be one."""
        return str(self.file(name, "done"))

    def log(self, name: JobName) -> Path:
        return self.logs_folder(name.launch) / name.stage / f"{name.job}.log"

    def _suffixed(self, launch: str) -> str:
        return f"{launch}.{self.module}" if self.module else launch


def any_job(stage: str) -> JobName:
    """For a rule's patterns."""
    return JobName(r"{launch,[\w-]+}", f"{{stage,{stage}}}", "{job,[^/]+}")


def file_name(name: str) -> str:
    return re.sub(r"[^\w.=+-]+", "-", name)


def one_of(names: Iterable[str]) -> str:
    """A regular expression for exactly these names."""
    return "|".join(map(re.escape, names)) or "(?!)"
