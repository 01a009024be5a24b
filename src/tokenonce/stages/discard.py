"""The rule `discard`: remove downloads and text that `keep` leaves out. Their records stay."""

from tokenonce.config.base import Json
from tokenonce.job.job import Job


def run(job: Job, item: Json) -> None:
    for path in item["paths"]:
        job.store.path({"path": path}).unlink(missing_ok=True)
