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

from tokenonce.errors import UserError
from tokenonce.files import read_json
from tokenonce.keys import Json
from tokenonce.ledger import Ledger
from tokenonce.stages import STAGES
from tokenonce.store import Store


@dataclass
class Task:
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


def read_task(path: Path) -> Task:
    task = read_json(path)
    threads = int(os.environ.get("TOKENONCE_THREADS", 1))
    store, ledger = Store(task["store"]), Ledger(Path(task["ledger"]))
    return Task(path, task["subject"], store, ledger, task["settings"], task["items"], task["force"], threads)


def run_stage(stage: str, path: Path) -> int:
    return run_task(path, lambda task: _run_items(stage, task))


def run_task(path: Path, work: Callable[[Task], None]) -> int:
    """Do `work`, and give an exit status. Why it failed goes to the `.error` file beside the task."""
    task = read_task(path)
    try:
        work(task)
    except UserError as error:
        cause = str(error)
    except MemoryError:
        cause = "out of memory. Raise `memory` in the cluster file, or run fewer jobs at once."
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = f"the disk or the quota of {task.store.root} is full. Make room (see `tokenonce gc`) and run again."
        elif error.errno in (errno.EACCES, errno.EROFS):
            in_store = str(error.filename).startswith(str(task.store.root))
            cure = "In a shared store, everyone needs `umask 002`." if in_store else "Ask its owner for access."
            cause = f"no permission for {error.filename}. {cure}"
        elif error.errno == errno.ENOENT and error.filename:
            cause = f"{error.filename} is gone, or cannot be seen from {socket.gethostname()}. Check, and run again."
        else:
            raise
    else:
        return 0
    _tell(path.with_suffix(".error"), f"{task.subject}: {cause}")
    return 1


def _run_items(stage: str, task: Task) -> None:
    place = STAGES[stage].place
    if place != "download":
        os.environ["HF_HUB_OFFLINE"] = "1"
    workers = min(task.threads, len(task.items)) if place == "cpu" else 1
    task.threads //= workers
    os.environ["RAYON_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(task.threads)
    run = importlib.import_module(STAGES[stage].module).run
    if workers == 1:
        for item in task.items:
            run(task, item)
    else:
        from tokenonce.pool import run_in_processes

        run_in_processes(lambda item: run(task, item), task.items, workers)


def _tell(copy: Path, message: str) -> None:
    print(f"tokenonce: {message}", file=sys.stderr, flush=True)
    with suppress(OSError), copy.open("a", encoding="utf-8") as file:  # the disk may be what failed
        file.write(f"tokenonce: {message}\n")
