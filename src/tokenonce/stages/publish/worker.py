"""The `publish` job: write one file or folder under `results/`, whole or not at all; or restore from there."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict, cast

from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.publish import pages, restore, run, samples
from tokenonce.stages.publish.views import View
from tokenonce.store.files import remove, view_stamp, write_text
from tokenonce.store.scratch import draft_name, kept_fresh

# By a view's `writer`. Each fills the path that it is given.
WRITERS: dict[str, Callable[[Job, Any, Path], None]] = {
    "manifest:write": pages.manifest,
    "run:model": run.model,
    "run:adapter": run.adapter,
    "run:log": run.copy,
    "run:graded": run.copy,
    "run:samples": samples.write,
    "run:metrics": run.metrics,
    "run:scores": run.scores,
    "run:settings": run.settings,
    "report:comparison": pages.comparison,
    "report:page": pages.page,
    "report:summary": pages.summary,
    "report:card": pages.card,
}


class Settings(TypedDict, total=False):
    began: float  # when the command started, in seconds since the epoch. The report calls older records reused.


class Item(JobItem):
    path: str
    view: View


def open_worker(job: Job) -> Worker:
    def work(item: Item | restore.Item) -> None:
        if "view" in item:
            _publish(job, cast(Item, item))
        else:
            restore.restore(job, item)

    return work


def _publish(job: Job, item: Item) -> None:
    write = WRITERS[item["view"]["writer"]]
    path = Path(item["path"])
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, folder = path.with_name(f".{draft_name()}.tmp"), path.parent.stat()
    try:
        with kept_fresh(draft):
            write(job, item["view"], draft)
        view_stamp(path).unlink(missing_ok=True)
        if item["view"]["writer"] == "run:model" or item["view"]["writer"] == "run:adapter":
            run.spare_only_copy(job, path, item["view"]["files"])
        remove(path)
        draft.rename(path)
    finally:
        remove(draft)
    write_text(view_stamp(path), item["key"])
    if item["view"]["writer"] == "report:card":  # or each new score would rerun the user's rules that read the model
        with suppress(PermissionError):
            os.utime(path.parent, ns=(folder.st_atime_ns, folder.st_mtime_ns))
