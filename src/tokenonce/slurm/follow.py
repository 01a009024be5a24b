"""Watching one job to its end, and saying why it failed."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tokenonce.config.errors import UserError
from tokenonce.job.events import EventReader
from tokenonce.slurm import jobs
from tokenonce.slurm.jobs import SlurmJob
from tokenonce.slurm.submit import PAUSED, exit_statuses

RELAY_SECONDS = 0.5
LONGEST_POLL_SECONDS = 30.0
LINGER_SECONDS = 300.0  # ranks that hang while they shut down would hold their GPUs until the time limit

_TAIL_LINES = 20
_TOO_LONG = ("PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit", "AssocMaxWallDurationPerJobLimit")
_PASSING = ("None", "BeginTime", "Prolog")


def follow(
    job: SlurmJob,
    say: Callable[[str], None],
    done: Callable[[], bool] = lambda: False,
    meanwhile: Callable[[], None] = lambda: None,
) -> SlurmJob:
    """Show rank 0's log from here on, and give the job once it has ended. It is cancelled if it outlasts `done`."""
    shown = job.log().stat().st_size if job.log().exists() and job.state != "PENDING" else 0
    began = next_poll = last_busy = time.monotonic()
    while True:
        if time.monotonic() >= next_poll:
            before, job = job, jobs.refresh(job, say)
            _report_change(before, job, say)
            if not done():
                last_busy = time.monotonic()
            elif not job.ended and time.monotonic() - last_busy > LINGER_SECONDS:
                say(f"the work of Slurm job {job.id} is done, but it has not ended; cancelling it")
                jobs.cancel(job.name)
                last_busy = time.monotonic()
            # Often at first, so that a short job costs seconds; then seldom, to spare the controller.
            next_poll = time.monotonic() + min(1 + (time.monotonic() - began) / 30, LONGEST_POLL_SECONDS)
        shown = _relay(job, shown)
        meanwhile()
        if job.ended:
            return job
        time.sleep(RELAY_SECONDS)


def failure(job: SlurmJob, subject: str = "") -> UserError:
    """Why a job failed: in its own words if it left any, else in Slurm's and with the end of the failed rank's log."""
    if causes := dict.fromkeys(_own_errors(job)):
        return UserError("\n".join(cause.removeprefix(f"{subject}: ") for cause in causes))
    if job.state == "OUT_OF_MEMORY":
        return UserError(
            f"Slurm job {job.id} ran out of the node's memory. Raise `memory` under `gpu` in the cluster file (or "
            f"`cpus`, where memory comes with cores). Its log is {job.log()}"
        )
    failed = {rank: status for rank, status in exit_statuses(job).items() if status not in (0, PAUSED)}
    # A killed rank makes the others fail, and they may be quicker to say so.
    rank = min(failed, key=lambda rank: failed[rank] <= 128, default=0)
    how = f"rank {rank} {_describe(failed[rank])}" if failed else f"its state is {job.state}"
    tail = "".join(f"\n    {line}" for line in _lines(job.log(rank))[-_TAIL_LINES:])
    log = f"The end of {job.log(rank)}:{tail}" if tail else f"It wrote nothing to {job.log(rank)}"
    return UserError(f"Slurm job {job.id} failed: {how}. {log}")


def _describe(status: int) -> str:
    if status == 128 + signal.SIGKILL:
        return "was killed (SIGKILL), as happens when a node runs out of memory"
    with suppress(ValueError):
        return f"was killed ({signal.Signals(status - 128).name})"
    return f"exited with status {status}"


def _report_change(before: SlurmJob, job: SlurmJob, say: Callable[[str], None]) -> None:
    if job.state != "PENDING":
        return
    if job.reason in _TOO_LONG and "," not in job.partition:
        jobs.cancel(job.name)
        raise UserError(
            f"Slurm would never start job {job.id} ({job.reason}), so it was cancelled. Lower `runtime`: training "
            "carries on over as many jobs as it needs."
        )
    if before.state != "PENDING":
        say(f"Slurm requeued job {job.id}; it will carry on from its checkpoint")
    elif job.reason != before.reason and job.reason not in _PASSING:
        say(f"Slurm job {job.id} is waiting ({job.reason})")


def _relay(job: SlurmJob, shown: int) -> int:
    try:
        with job.log().open("rb") as file:
            file.seek(shown)
            new = file.read()
    except FileNotFoundError:
        return shown
    if not job.ended:
        new = new[: new.rfind(b"\n") + 1]
    errors = _own_errors(job) if new else []  # shown once, at the end
    for line in new.decode(errors="replace").splitlines():
        if line.strip() and line.removeprefix("tokenonce: ") not in errors:
            print(line if line.startswith("tokenonce: ") else f"[job {job.id}] {line}", file=sys.stderr, flush=True)
    return shown + len(new)


def _own_errors(job: SlurmJob) -> list[str]:
    events = (event for path in job.folder.glob("*.events") for event in EventReader(path).read())
    return [event["error"] for event in events if "error" in event]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8", errors="replace").splitlines()
    except FileNotFoundError:
        return []
