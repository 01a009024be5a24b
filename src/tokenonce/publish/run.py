"""A run's views: its model, its log and its metrics."""

import json
import shutil
from pathlib import Path

from tokenonce.files import write_json
from tokenonce.keys import Json
from tokenonce.task import Task


def model(task: Task, view: Json, target: Path) -> None:
    for name, file in view["files"].items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(task.store.path(file), target / name)
    if view["factory"]:
        write_json(target / "factory.json", view["factory"], indent=2)


def log(task: Task, view: Json, target: Path) -> None:
    shutil.copyfile(task.store.path(view["file"]), target)


def metrics(task: Task, view: Json, target: Path) -> None:
    target.write_text(json.dumps(view["metrics"], indent=2) + "\n", encoding="utf-8")
