"""What Slurm says about our jobs. No answer is never taken to mean that a job is gone."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tokenonce.config.errors import UserError

LOGS = Path(".tokenonce/slurm")
RETRY_SECONDS = 10.0

UNKNOWN = "UNKNOWN"
_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"}
_ENDED |= {"TIMEOUT", UNKNOWN}


@dataclass(frozen=True)
class SlurmJob:
    id: str
    name: str
    project: Path  # where it was submitted from
    state: str = "PENDING"
    reason: str = "None"
    partition: str = ""

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def folder(self) -> Path:
        return self.project / LOGS / self.name

    def log(self, rank: int = 0) -> Path:
        return self.folder / f"{self.id}_{rank}_log.out"


def require_slurm() -> None:
    if not all(map(shutil.which, ("sbatch", "squeue", "srun"))):
        raise UserError(
            "Slurm's commands are not on the PATH. Use a login node, or leave out `--profile profiles/slurm`."
        )


def find_live(suffix: str, say: Callable[[str], None]) -> SlurmJob | None:
    """This user's oldest job in the queue whose name ends so."""
    live = [job for job in _listed(say) if job.name.endswith(suffix) and not job.ended]
    return min(live, key=lambda job: int(job.id), default=None)


def refresh(job: SlurmJob, say: Callable[[str], None]) -> SlurmJob:
    if listed := [found for found in _listed(say, f"--name={job.name}") if found.id == job.id]:
        return listed[0]
    # The controller forgets a job some minutes after its end. Not every cluster keeps accounts.
    command = ["sacct", "--allocations", "--noheader", "--parsable2", "--format=State", f"--jobs={job.id}"]
    words = subprocess.run(command, capture_output=True, text=True).stdout.split() if shutil.which("sacct") else []
    return replace(job, state=words[0] if words and words[0] in _ENDED else UNKNOWN)


def cancel(name: str) -> bool:
    """By name, which is known even while `sbatch` has not answered."""
    return subprocess.run(["scancel", f"--user={os.getuid()}", f"--name={name}"]).returncode == 0


def _listed(say: Callable[[str], None], *filters: str) -> list[SlurmJob]:
    command = [
        "squeue",
        "--all",
        "--noheader",
        "--states=all",
        f"--user={os.getuid()}",
        "--format=%A\t%j\t%Z\t%T\t%r\t%P",
    ]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}  # filters
    told = False
    while (done := subprocess.run([*command, *filters], capture_output=True, env=environment)).returncode:
        if not told:
            problem = os.fsdecode(done.stderr).strip()
            say(f"Slurm does not answer, and will be asked until it does: {problem}")
            told = True
        time.sleep(RETRY_SECONDS)
    rows = (line.split("\t") for line in os.fsdecode(done.stdout).splitlines())
    return [SlurmJob(row[0], row[1], Path(row[2]), *row[3:]) for row in rows if len(row) == 6]
