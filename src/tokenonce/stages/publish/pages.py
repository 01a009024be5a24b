"""The views that need libraries: a dataset's manifest, the report, the summary and a model's card.

Each imports its libraries only when it is written, so that the other views do not wait for them.
"""

from pathlib import Path

from tokenonce.job.job import Job
from tokenonce.stages.publish.views import CardView, ComparisonView, ManifestView, ReportView, SummaryView


def manifest(job: Job, view: ManifestView, target: Path) -> None:
    from tokenonce.stages.publish.manifest import write

    write(job, view, target)


def page(job: Job, view: ReportView, target: Path) -> None:
    from tokenonce.stages.publish.report.page import render

    began = job.settings.get("began", 0)
    target.write_text(render(job.store, view, began), encoding="utf-8", errors="replace")


def summary(job: Job, view: SummaryView, target: Path) -> None:
    from tokenonce.stages.publish.report.summary import write_summary

    write_summary(job.store, view, target)


def comparison(job: Job, view: ComparisonView, target: Path) -> None:
    from tokenonce.stages.publish.comparison.files import write_folder

    for note in write_folder(view, target).notes:
        job.say(note)


def card(job: Job, view: CardView, target: Path) -> None:
    from tokenonce.stages.publish.report.card import model_card

    target.write_text(model_card(view["run"]), encoding="utf-8")
