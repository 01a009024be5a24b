"""The `show` and `publish` jobs: write one file or folder under `results/`, whole or not at all."""

import importlib
import uuid
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.store.files import remove, view_stamp, write_text


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    """A view's `writer` is `module:function` in this package, called with the task, the view and a path to fill."""
    module, function = item["view"]["writer"].replace("report:", "pages:").split(":")
    write = getattr(importlib.import_module(f"tokenonce.stages.publish.{module}"), function)
    path = Path(item["path"])
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        write(job, item["view"], draft)
        view_stamp(path).unlink(missing_ok=True)
        remove(path)
        draft.rename(path)
    finally:
        remove(draft)
    write_text(view_stamp(path), item["key"])
