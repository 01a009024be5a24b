"""The rule `discard`: remove downloads and text that `keep` leaves out. Their records stay."""

from tokenonce.config.base import Json
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    for path in item["paths"]:
        job.store.path({"path": path}).unlink(missing_ok=True)
