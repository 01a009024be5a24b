"""A run's views: its model, its log and its metrics."""

import json
import shutil
from pathlib import Path

from tokenonce.job.job import Job
from tokenonce.stages.publish.views import LogView, MetricsView, ModelView
from tokenonce.store.files import write_json


def model(job: Job, view: ModelView, target: Path) -> None:
    for name, file in view["files"].items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(job.store.path(file), target / name)
    if view["factory"]:
        write_json(target / "factory.json", view["factory"], indent=2)


def log(job: Job, view: LogView, target: Path) -> None:
    shutil.copyfile(job.store.path(view["file"]), target)


def metrics(job: Job, view: MetricsView, target: Path) -> None:
    target.write_text(json.dumps(view["metrics"], indent=2) + "\n", encoding="utf-8")
