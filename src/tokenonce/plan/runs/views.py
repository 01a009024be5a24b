"""A run's results: its model and its log, and then its scores and its model card."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from tokenonce import __version__
from tokenonce.config.lineage import shown_training
from tokenonce.plan.data.code import INSTALLED
from tokenonce.plan.described import shown_settings
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.runs import models
from tokenonce.plan.runs.answers import Scores
from tokenonce.plan.runs.checks import passes_checks
from tokenonce.plan.runs.facts import run_facts
from tokenonce.plan.runs.saved import adapter_view, rounding
from tokenonce.plan.runs.scores import expect_scores, scores
from tokenonce.plan.runs.snapshots import snapshots
from tokenonce.plan.runs.training import ask_for_weights
from tokenonce.plan.runs.weights import KnownModel, finished_model
from tokenonce.plan.steps import Subject
from tokenonce.plan.views import show

if TYPE_CHECKING:
    from tokenonce.stages.publish.views import LogView, ModelView, Point, RunFacts, View

_OF_TRAINING: Final = ("steps", "tokens", "device", "ranks", "precision")


@once("run")
def show_model(plan: Planner, name: str) -> bool:
    """The run's folder `model`, without its card, any `adapter`, and its `log.jsonl`. They need no score."""
    subject, passed = Subject("run", name), passes_checks(plan, name, with_tasks=False)
    ask_for_weights(plan, name)
    model = finished_model(plan, name)
    if not (model and passed):
        return False
    shown = [_show_weights(plan, name, f"runs/{name}", model)]
    if model.record and models.LOG in model.record["files"]:
        view: LogView = {"writer": "run:log", "file": model.record["files"][models.LOG]}
        shown.append(show(plan, subject, f"runs/{name}/log.jsonl", view))
    return all(shown)


@once("run")
def show_scores(plan: Planner, name: str) -> bool:
    """All of the run's results. The card is written apart, so that a new score does not copy the weights again."""
    subject, has_model, facts = Subject("run", name), show_model(plan, name), finished_run(plan, name)
    if not (has_model and facts):
        return False
    has_card = show(plan, subject, f"runs/{name}/model/README.md", {"writer": "report:card", "run": facts})
    points, scored = curve(plan, name), _scores(plan, name)
    shown = [has_card, scored and _show_metrics(plan, name, f"runs/{name}", scored), _show_settings(plan, name, facts)]
    for step, model, of_step in (kept := snapshots(plan, name)):
        folder = f"runs/{name}/steps/{step}"
        shown += [model.is_stored and _show_weights(plan, name, folder, model)]
        shown += [of_step and _show_metrics(plan, name, folder, of_step)]
    view: View = {"writer": "run:scores", "curve": points or [], "snapshots": [snapshot.step for snapshot in kept]}
    return bool(points) and show(plan, subject, f"runs/{name}/scores.csv", view) and all(shown)


@once("run")
def curve(plan: Planner, name: str) -> list[Point] | None:
    """The run's scores at each of its snapshots and at its end, once all are there."""
    if not (facts := finished_run(plan, name)):
        return None
    points: dict[int, Point] = {}
    for step, model, scored in snapshots(plan, name):
        if not (scored and model.record):
            return None
        points[step] = {"step": step, "tokens": model.record["tokens"], "metrics": scored.metrics}
    steps, tokens = (facts["steps"] or 0, facts["tokens"] or 0) if facts["trained"] else (0, 0)
    metrics = (points[steps]["metrics"] if steps in points else {}) | facts["metrics"]
    points[steps] = {"step": steps, "tokens": tokens, "metrics": metrics}
    return list(points.values())


@once("run")
def finished_run(plan: Planner, name: str) -> RunFacts | None:
    """What is told of a run, once it is trained and scored."""
    found, model = _scores(plan, name), finished_model(plan, name)
    return run_facts(plan, name, model, found.metrics) if found and model else None


@once("run")
def _scores(plan: Planner, name: str) -> Scores | None:
    passed = passes_checks(plan, name, with_tasks=True)
    ask_for_weights(plan, name)
    model = finished_model(plan, name)
    if not (model and passed):
        expect_scores(plan, name)
        return None
    return scores(plan, name, model.origin, plan.config.runs[name].evaluate)


def _show_weights(plan: Planner, name: str, folder: str, model: KnownModel) -> bool:
    factory = model.origin.get("factory")
    files = model.origin["weights"] | (models.tokenizer_of(plan, name) or model.origin["tokenizer"])["files"]
    if factory:
        files |= {f"factory/{place}": file for place, file in factory["files"].items() if place != INSTALLED}
    call = factory and {"factory": factory["entry"], "args": factory["args"]}
    view: ModelView = {"writer": "run:model", "files": files, "factory": call}
    if rounded := rounding(plan, name, model):
        view["rounding"] = rounded
    subject, adapter = Subject("run", name), adapter_view(plan, name, model)
    shown = [
        show(plan, subject, f"{folder}/model", view),
        not adapter or show(plan, subject, f"{folder}/adapter", adapter),
    ]
    return all(shown)


def _show_metrics(plan: Planner, name: str, folder: str, scored: Scores) -> bool:
    views: dict[str, View] = {f"samples/{task}.jsonl": view for task, view in scored.samples.items()}
    views["metrics.json"] = {"writer": "run:metrics", "metrics": scored.metrics}
    shown = [show(plan, Subject("run", name), f"{folder}/{path}", view) for path, view in views.items()]
    return all(shown)


def _show_settings(plan: Planner, name: str, facts: RunFacts) -> bool:
    """Without `execution` and `resources`, which may have changed since and decide no result."""
    config, run = plan.config, plan.config.runs[name]
    data = config.datasets[facts["dataset"]] if facts["dataset"] else None
    settings = {
        "run": name,
        "key": facts["key"],
        "model": run.model.keyed(),
        "objective": facts["objective"],
        "train": shown_training(config.runs, name),
        "dataset": data and {"name": facts["dataset"], "key": facts["dataset_key"], **shown_settings(data)},
        "sources": {source: shown_settings(config.sources[source]) for source in (data.all_sources if data else ())},
        "tokenizer": {"key": facts["tokenizer"], **(shown_settings(config.tokenizers[data.tokenizer]) if data else {})},
        "tasks": {task: shown_settings(config.tasks[task]) for task in run.tasks},
        "trained": {fact: facts[fact] for fact in _OF_TRAINING} if facts["trained"] else None,
        "versions": facts["versions"] or {"tokenonce": __version__},
    }
    return show(
        plan, Subject("run", name), f"runs/{name}/settings.json", {"writer": "run:settings", "settings": settings}
    )
