"""Running one job from its frozen task file: `python -m tokenonce STAGE TASK.json`.

A task is a list of items that share their settings. It holds all that the job needs, so that editing the config
cannot affect a job in the queue.
"""

import errno
import importlib
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.job.stages import STAGES
from tokenonce.store import Store
from tokenonce.store.files import read_json
from tokenonce.store.ledger import Ledger


@dataclass
class Job:
    path: Path
    subject: str  # for messages, such as "source 'news'"
    store: Store
    ledger: Ledger
    settings: Json
    items: list[Json]
    force: bool  # do the work even where the store has its result
    threads: int

    def say(self, message: str) -> None:
        """Tell the user, on their terminal even if this job runs on another host."""
        _tell(self.path.with_suffix(".notice"), f"{self.subject}: {message}")


def read_job(path: Path) -> Job:
    job = read_json(path)
    threads = int(os.environ.get("TOKENONCE_THREADS", 1))
    store, ledger = Store(job["store"]), Ledger(Path(job["ledger"]))
    return Job(path, job["subject"], store, ledger, job["settings"], job["items"], job["force"], threads)


def run_stage(stage: str, path: Path) -> int:
    return run_job(path, lambda job: _run_items(stage, job))


def run_job(path: Path, work: Callable[[Job], None]) -> int:
    """Do `work`, and give an exit status. Why it failed goes to the `.error` file beside the task."""
    job = read_job(path)
    try:
        work(job)
    except UserError as error:
        cause = str(error)
    except MemoryError:
        cause = "out of memory. Raise `memory` in the cluster file, or run fewer jobs at once."
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = f"the disk or the quota of {job.store.root} is full. Make room (see `tokenonce gc`) and run again."
        elif error.errno in (errno.EACCES, errno.EROFS):
            in_store = str(error.filename).startswith(str(job.store.root))
            cure = "In a shared store, everyone needs `umask 002`." if in_store else "Ask its owner for access."
            cause = f"no permission for {error.filename}. {cure}"
        elif error.errno == errno.ENOENT and error.filename:
            cause = f"{error.filename} is gone, or cannot be seen from {socket.gethostname()}. Check, and run again."
        else:
            raise
    else:
        return 0
    _tell(path.with_suffix(".error"), f"{job.subject}: {cause}")
    return 1


def _run_items(stage: str, job: Job) -> None:
    place = STAGES[stage].place
    if place != "download":
        os.environ["HF_HUB_OFFLINE"] = "1"
    workers = min(job.threads, len(job.items)) if place == "cpu" else 1
    job.threads //= workers
    os.environ["RAYON_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(job.threads)
    run = importlib.import_module(STAGES[stage].module).run
    if workers == 1:
        for item in job.items:
            run(job, item)
    else:
        from tokenonce.job.pool import run_in_processes

        run_in_processes(lambda item: run(job, item), job.items, workers)


def _tell(copy: Path, message: str) -> None:
    print(f"tokenonce: {message}", file=sys.stderr, flush=True)
    with suppress(OSError), copy.open("a", encoding="utf-8") as file:  # the disk may be what failed
        file.write(f"tokenonce: {message}\n")
