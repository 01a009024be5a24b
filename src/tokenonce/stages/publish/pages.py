"""The views for people: the report, the summary and a model's card."""

from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.job.job import Job


def page(job: Job, view: Json, target: Path) -> None:
    from tokenonce.stages.publish.report.page import render

    # A command writes a job's task file before the job starts, so the oldest tells when its work began.
    began = min(path.stat().st_mtime for path in [job.path, *job.path.parent.parent.glob("*/*.json")])
    target.write_text(render(job.store, view, began), encoding="utf-8", errors="replace")


def summary(job: Job, view: Json, target: Path) -> None:
    from tokenonce.stages.publish.report.summary import write_summary

    write_summary(job.store, view["runs"], target)


def card(job: Job, view: Json, target: Path) -> None:
    from tokenonce.stages.publish.report.card import model_card

    target.write_text(model_card(view["run"]), encoding="utf-8")
