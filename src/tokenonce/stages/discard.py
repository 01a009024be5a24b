"""The rule `discard`: remove downloads and text that `keep` leaves out. Their records stay."""

from functools import partial

from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker


class Item(JobItem):
    paths: list[str]  # under the store's root


def open_worker(job: Job) -> Worker:
    return partial(_discard, job)


def _discard(job: Job, item: Item) -> None:
    for path in item["paths"]:
        (job.store.root / path).unlink(missing_ok=True)
