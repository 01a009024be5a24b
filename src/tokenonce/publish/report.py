"""The views for people: the report, the summary and a model's card."""

from pathlib import Path

from tokenonce.keys import Json
from tokenonce.task import Task


def page(task: Task, view: Json, target: Path) -> None:
    from tokenonce.report.page import render

    # A command writes a job's task file before the job starts, so the oldest tells when its work began.
    began = min(path.stat().st_mtime for path in [task.path, *task.path.parent.parent.glob("*/*.json")])
    target.write_text(render(task.store, view, began), encoding="utf-8", errors="replace")


def summary(task: Task, view: Json, target: Path) -> None:
    from tokenonce.report.summary import write_summary

    write_summary(task.store, view["runs"], target)


def card(task: Task, view: Json, target: Path) -> None:
    from tokenonce.report.card import model_card

    target.write_text(model_card(view["run"]), encoding="utf-8")
