"""A cluster file's `python` that acts like a training job without importing torch, and misbehaves on request."""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

from tokenonce.config.errors import UserError
from tokenonce.job.runner import run_job
from tokenonce.store.files import write_json

STAGE, JOB = sys.argv[-2:]
RANK = int(os.environ["RANK"])
signals = []


def act(job):
    for number in (signal.SIGUSR2, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    Path(f"rank-{RANK}.json").write_text(json.dumps({"host": socket.gethostname(), **os.environ}))
    plan, key = job.settings["plan"], job.items[0]["key"]
    if plan == "error":
        raise UserError("the loss is not finite")
    if plan == "stall":
        sys.exit(75)
    if plan == "crash" and RANK == 1:
        print("last words of rank 1", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    if plan == "one score a job":
        job.store.commit("score", key, {})
        sys.exit(75 if job.items[1:] else 0)
    if RANK == 0:
        train(job, plan, key, job.store.root / "runs" / key)


def train(job, plan, key, folder):
    print("training", flush=True)
    Path("started").touch()
    while plan not in ("finish", "linger") and not Path("go").exists():
        if signals:
            time.sleep(3)  # a checkpoint takes time, which Slurm must leave us
            write_json(folder / "progress.json", {"step": 7})
            sys.exit(75)
        time.sleep(0.1)
    job.store.commit("run" if STAGE == "train" else "score", key, {})
    while plan == "linger" and not signals:
        time.sleep(0.1)


sys.exit(run_job(Path(JOB), act))
