"""What a config's results are, and what each takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tokenonce.config.base import Json
from tokenonce.config.config import Config
from tokenonce.plan.data.datasets import dataset, manifest_view
from tokenonce.plan.data.exports import exports
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.data.tasks import task_items
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner, Subject
from tokenonce.plan.report import report_view, summary_view
from tokenonce.plan.runs import run as runs
from tokenonce.plan.runs.facts import follow_to_card

PREPARE = "prepare"  # the goal with no file of its own: all that needs no GPU


@dataclass(frozen=True)
class Goal:
    subject: Subject
    prepare: Callable[[Planner], object]  # asks for the work that needs no GPU
    finish: Callable[[Planner], Json | None]  # asks for the rest, and in the end gives the result's view
    after: tuple[str, ...] = ()  # goals to finish first


def goals(config: Config) -> dict[str, Goal]:
    """By their path under the results."""
    found = {PREPARE: Goal(Subject("config", PREPARE), prepare_everything, lambda plan: None)}
    for name in config.datasets:
        found[f"datasets/{name}/manifest.json"] = Goal(
            Subject("dataset", name), partial(dataset, name=name), partial(manifest_view, name=name)
        )
    for name in config.runs:
        found[f"runs/{name}/metrics.json"] = Goal(
            Subject("run", name), partial(runs.prepare, name=name), partial(follow_to_card, name=name)
        )
    others = tuple(found)
    for path, view in (("summary.csv", summary_view), ("report.html", report_view)):
        found[path] = Goal(Subject("report", path), prepare_everything, view, after=others)
    return found


def prepare_everything(plan: Planner) -> None:
    config = plan.config
    for name in config.sources:
        corpus(plan, name)
    for name in config.tokenizers:
        tokenizer(plan, name)
    for name in config.tasks:
        task_items(plan, name)
    for name in config.datasets:
        dataset(plan, name)
        exports(plan, name)
    for name in config.runs:
        runs.prepare(plan, name)
