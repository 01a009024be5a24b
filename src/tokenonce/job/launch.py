"""Starting a rank for each of this machine's GPUs, where there is no Slurm to do it."""

import ctypes
import importlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import cache

from tokenonce.config.errors import UserError
from tokenonce.job.again import MOST_STARTS, is_requested, request_path
from tokenonce.job.events import EventReader, events_path, is_overdue
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker

INTERRUPTED = 75  # EX_TEMPFAIL: it was asked to stop, and the job should run again
_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.1


def is_rank() -> bool:
    """Whether this process was started as one of its job's ranks, and so must start none."""
    return "TOKENONCE_DEVICE" in os.environ


def worker_on_ranks(job: Job, stage: str, device: str, ranks: int, memory_cure: str) -> Worker:
    """For a stage whose ranks each go through all items, with the `open_rank` of its module `rank`."""
    if is_rank() or ranks == 1:  # a process that only starts ranks is spared that module, and transformers with it
        return importlib.import_module(f"tokenonce.stages.{stage}.rank").open_rank(job)

    @cache
    def run_all() -> None:
        if status := launch(job, stage, device, ranks, memory_cure):
            raise SystemExit(status)

    return lambda item: run_all()


def launch(job: Job, stage: str, device: str, ranks: int, memory_cure: str, heard: Sequence[int] = ()) -> int:
    """Run the job on `ranks` processes, and give their exit status. When one fails, the others are ended.

    `heard` gains the signals to stop, which are passed on.
    """
    request = request_path(job.path)
    for start in range(1, MOST_STARTS + 1):
        processes: list[subprocess.Popen[bytes]] = []
        try:
            if start < MOST_STARTS:
                request.write_bytes(b"")
            for variables in _environments(device, ranks, job.threads):
                command = [sys.executable, "-m", "tokenonce", stage, str(job.path)]
                processes.append(subprocess.Popen(command, env=os.environ | variables, preexec_fn=_bind_to_parent))
            status = _watch(job, stage, processes, memory_cure, heard)
        finally:
            for process in processes:
                process.kill()
            for process in processes:
                process.wait()
            request.unlink(missing_ok=True)
        if status is not None or heard:
            break
    return INTERRUPTED if status is None else status


def _environments(device: str, ranks: int, threads: int) -> list[dict[str, str]]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {
        "TOKENONCE_DEVICE": device,
        "TOKENONCE_THREADS": str(max(1, threads // ranks)),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": str(ranks),
        "LOCAL_WORLD_SIZE": str(ranks),
    }
    return [{**shared, "RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]


def _watch(
    job: Job, stage: str, processes: list[subprocess.Popen[bytes]], memory_cure: str, heard: Sequence[int]
) -> int | None:
    """The ranks' exit status, or None if one asks for another start."""
    events = EventReader(events_path(job.path))
    events.read()  # those of an earlier start say nothing of this one
    silence, usual_silence = 0.0, None  # in turns of the loop and not by the clock, which runs on under Ctrl-Z
    while True:
        statuses = [process.poll() for process in processes]
        if is_requested(job):
            return None
        for rank, status in enumerate(statuses):
            if status is not None and status < 0:
                cause = f" If the system ran out of memory, {memory_cure}." if status == -signal.SIGKILL else ""
                raise UserError(f"rank {rank} died of {signal.Signals(-status).name}.{cause} Run again to resume.")
        if any(status not in (None, 0, INTERRUPTED) for status in statuses):
            return 1
        if None not in statuses:
            return statuses[0] or 0
        if heard:
            processes[0].send_signal(signal.SIGUSR2)  # the ranks agree among themselves
        for report in (event["progress"] for event in events.read() if "progress" in event):
            silence, usual_silence = 0, report["usual_silence"]
        if is_overdue(silence := silence + _POLL_SECONDS, usual_silence, job.patience * 60):
            raise UserError(
                f"`{stage}` hangs: it has been silent for {silence / 60:.0f} min. Run again to resume. If it was "
                "only slow, raise `patience` under `gpu` in the cluster file."
            )
        time.sleep(_POLL_SECONDS)


def _bind_to_parent() -> None:
    """A rank must not outlive the process that holds the claim, nor die of a signal before it listens."""
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
