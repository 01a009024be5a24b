"""Seeing a `train` or `evaluate` job through as many Slurm jobs as it takes.

Whether the work is done is asked of the store, never of Slurm. Slurm only says why a job that left it undone ended.
"""

import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tokenonce.config.base import Json
from tokenonce.config.cluster import GpuQueue
from tokenonce.config.errors import UserError
from tokenonce.job.events import EventReader, append_event, events_path
from tokenonce.job.job import Job
from tokenonce.job.stages import STAGES
from tokenonce.slurm import jobs
from tokenonce.slurm.follow import failure, follow
from tokenonce.slurm.jobs import LOGS, SlurmJob
from tokenonce.slurm.submit import PAUSED, exit_statuses, submit
from tokenonce.store import claim
from tokenonce.store.files import read_json, write_json
from tokenonce.store.keys import make_key

FILE_LATENCY_SECONDS = 60  # how long a network file system may hide what another host wrote

# How many jobs in a row may end with no progress. Preemption is bad luck, so it gets more tries than a time limit.
_TRIES = {"PREEMPTED": 5, "NODE_FAIL": 5, "BOOT_FAIL": 5}
_WHY = {"PREEMPTED": "was preempted", "NODE_FAIL": "lost a node", "BOOT_FAIL": "lost a node", jobs.UNKNOWN: "ended"}


@dataclass
class Supervised:
    stage: str
    job: Job
    request: Json

    def __post_init__(self) -> None:
        keys = sorted(item["key"] for item in self.job.items)
        self.kind = str(STAGES[self.stage].kind)
        self.run_folder = self.job.store.root / "runs" / keys[0] if self.stage == "train" else None
        self.stale = {key: self.job.store.record(self.kind, key) for key in keys} if self.job.force else {}
        # Only this part of the name is matched, so that a job is still found after its run was renamed.
        # An evaluation's keys will not do: there are fewer of them after each score.
        what = keys if self.stage == "train" else [self.job.subject, self.job.settings]
        self.suffix = "-" + make_key("job", self.stage, str(self.job.store.root.resolve()), what)[:10]
        label = re.sub(r"[^\w.=+-]+", "_", self.job.subject.removeprefix("run ")).strip("_")
        self.name = f"{self.stage}-{label[:60]}{self.suffix}"

    def left(self) -> list[Json]:
        records = ((item, self.job.store.finished(self.kind, item["key"])) for item in self.job.items)
        return [item for item, record in records if record in (None, self.stale.get(item["key"]))]

    def progress(self) -> int:
        """A number that changes when a job got somewhere."""
        if not self.run_folder:
            return len(self.left())
        with suppress(FileNotFoundError):
            return int(read_json(self.run_folder / "progress.json")["step"])
        return 0


def supervise(stage: str, job: Job, request: Json) -> None:
    if stage == "evaluate":
        request = request | {"nodes": 1, "gpus_per_node": min(1, int(request.get("gpus_per_node", 1)))}
    work, stalls = Supervised(stage, job, request), 0
    while work.left():
        jobs.require_slurm()
        with _turn(work) as live:
            before = work.progress()
            if not (slurm_job := _run_one_job(work, live)):
                return
        if _finished(work, slurm_job):
            return
        stalls = stalls + 1 if work.progress() == before else 0
        why = _WHY.get(slurm_job.state, "reached its time limit")
        if stalls >= _TRIES.get(slurm_job.state, 2):
            raise UserError(
                f"{stalls} Slurm jobs in a row made no progress, and the last {why}. Raise `runtime`, or choose a "
                f"partition where jobs last longer. Its log is {slurm_job.log()}"
            )
        job.say(f"Slurm job {slurm_job.id} {why}; another will carry on")


@contextmanager
def _turn(work: Supervised) -> Iterator[SlurmJob | None]:
    """Wait until no one else is making this run. Give the job of ours that is making it, if there is one."""
    live, folder = jobs.find_live(work.suffix, work.job.say), work.run_folder
    # Our live job may still have a supervisor, if only Snakemake was killed. Two can watch.
    if not folder or (live and claim.is_held_by_process(folder)):
        yield live
        return
    with claim.claimed(folder, work.job.say, after_job=False):
        if not (live := jobs.find_live(work.suffix, work.job.say)):
            claim.wait_for_job(folder, work.job.say)
        yield live
        claim.release_job(folder)  # not after an exception, when the job may live on


def _run_one_job(work: Supervised, live: SlurmJob | None) -> SlurmJob | None:
    if not live and not work.left():
        return None
    with _answering_signals(work.job, live.name if live else work.name):
        slurm_job = live or _submit(work)
        work.job.say(f"{'adopted the live' if live else 'submitted'} Slurm job {slurm_job.id} (log: {slurm_job.log()})")
        append_event(events_path(work.job.path), {"slurm_job": slurm_job.id})
        return follow(slurm_job, work.job.say, lambda: not work.left(), _relay(work, slurm_job, adopted=bool(live)))


def _relay(work: Supervised, slurm_job: SlurmJob, adopted: bool) -> Callable[[], None]:
    """A function that passes the ranks' new events on to the coordinator. Their errors are told once, at the end."""
    readers = [EventReader(events_path(copy)) for copy in slurm_job.folder.glob("task-*.json")]
    for reader in readers if adopted else ():
        earlier = [event["progress"] for event in reader.read() if "progress" in event]
        for report in {report["key"]: report for report in earlier}.values():
            append_event(events_path(work.job.path), {"progress": {**report, "resumed_at": report["done"]}})

    def relay() -> None:
        for event in (event for reader in readers for event in reader.read() if "error" not in event):
            append_event(events_path(work.job.path), event)

    return relay


def _submit(work: Supervised) -> SlurmJob:
    folder, document = (LOGS / work.name).absolute(), read_json(work.job.path)
    for old in folder.glob("task-*"):
        old.unlink()
    # The job may outlive this coordinator's files, so it gets a copy. Forced training knows its job by the path.
    copy = folder / f"task-{make_key('task', str(work.job.path))[:10]}.json"
    write_json(copy, document | {"items": work.left()})
    heartbeat = [claim.claim_for_job(work.run_folder, work.name)] if work.run_folder else []
    queue = GpuQueue.restore(document["queue"])
    request = {"runtime": queue.runtime} | work.request
    return submit(work.name, queue, request, ["-m", "tokenonce", work.stage, str(copy)], heartbeat)


def _finished(work: Supervised, slurm_job: SlurmJob) -> bool:
    """Whether all the work is done, now that `job` has ended. It raises if another job would not help."""
    if slurm_job.state == "COMPLETED":
        _wait_for_results(work, slurm_job)
    if not work.left():
        return True
    if slurm_job.state in ("CANCELLED", "DEADLINE"):
        raise UserError(f"Slurm job {slurm_job.id} was cancelled. The same command carries on from what it saved.")
    if slurm_job.state in ("FAILED", "OUT_OF_MEMORY") or (
        slurm_job.state == jobs.UNKNOWN and set(exit_statuses(slurm_job).values()) - {0, PAUSED}
    ):
        raise failure(slurm_job, work.job.subject)
    return False


def _wait_for_results(work: Supervised, slurm_job: SlurmJob) -> None:
    """Unless the job only paused. An adopted evaluation may have been asked for other scores than ours."""
    asked = [item["key"] for path in slurm_job.folder.glob("task-*.json") for item in read_json(path)["items"]]
    deadline = time.monotonic() + FILE_LATENCY_SECONDS
    while any(item["key"] in asked for item in work.left()) and PAUSED not in exit_statuses(slurm_job).values():
        if time.monotonic() > deadline:
            raise UserError(
                f"Slurm job {slurm_job.id} ended well, but its result is not in {work.job.store.root}. The store "
                f"must be on a file system that all nodes share, and that `wrap` binds. Its log is {slurm_job.log()}"
            )
        time.sleep(1)


@contextmanager
def _answering_signals(job: Job, name: str) -> Iterator[None]:
    """Ctrl-C cancels the job. Being killed or hung up on, as happens on login nodes, does not."""

    def leave(number: int, _frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # an impatient second Ctrl-C must not stop `scancel`
        if number == signal.SIGINT and jobs.cancel(name):
            job.say(f"cancelled the Slurm job {name}. The same command carries on from what it saved.")
        else:
            job.say(f"the Slurm job {name} lives on. The same command adopts it; `scancel --name {name}` ends it.")
        sys.exit(128 + number)

    heeded = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    ]
    earlier = {number: signal.signal(number, leave) for number in heeded}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
