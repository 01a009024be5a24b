"""The views of `summary.csv` and `report.html`.

They are built from records that the planner holds anyway, and stay small however many pieces there are. Nothing in
them depends on the present command, so one with nothing to do leaves both files alone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, TypeVar

from tokenonce import __version__
from tokenonce.data.draw import spread_out
from tokenonce.plan.comparisons import comparison_view
from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.data.shown_scores import shown_scores
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.data.tasks import task_items
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.described import shown_settings
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.runs.facts import held_out_key
from tokenonce.plan.runs.orders import run_order
from tokenonce.plan.runs.views import curve, finished_run
from tokenonce.plan.steps import Subject
from tokenonce.plan.views import show

if TYPE_CHECKING:
    from tokenonce.stages.publish.views import (
        Described,
        ReportDataset,
        ReportSource,
        ReportView,
        RunFacts,
        SummaryView,
        WorkDone,
    )

LISTED_FILES = 20  # of each source
_COMMIT_DIGITS = 40

T = TypeVar("T")


def show_summary(plan: Planner) -> bool:
    view = summary_view(plan)
    return view is not None and show(plan, Subject("project", "summary.csv"), "summary.csv", view)


def show_report(plan: Planner) -> bool:
    view = report_view(plan)
    if view and (exact := plan.without_history()) is not plan:
        view = report_view(exact)  # its costs count each record that the config leads to, and no other
    return view is not None and show(plan, Subject("project", "report.html"), "report.html", view)


def summary_view(plan: Planner) -> SummaryView | None:
    found = _runs(plan)
    if found is None:
        return None
    view: SummaryView = {"writer": "report:summary", "runs": found}
    keys = {name: held_out_key(plan, name) for name in plan.config.runs}
    return {**view, "held_out": keys} if len(set(keys.values()) - {None}) > 1 else view


def report_view(plan: Planner) -> ReportView | None:
    config, runs = plan.config, _runs(plan)
    sources, tokenizers = _of_all(plan, _source, config.sources), _of_all(plan, _tokenizer, config.tokenizers)
    datasets, tasks = _of_all(plan, _dataset, config.datasets), _of_all(plan, _task, config.tasks)
    if runs is None or sources is None or tokenizers is None or datasets is None or tasks is None:
        return None
    # Snapshots count in the costs, whether or not this planner was asked for them.
    if None in [curve(plan, name) for name, run in config.runs.items() if run.snapshots]:
        return None
    if (comparisons := _of_all(plan, comparison_view, config.comparisons)) is None:
        return None
    view: ReportView = {
        "writer": "report:page",
        "version": __version__,
        "sources": sources,
        "tokenizers": tokenizers,
        "datasets": datasets,
        "tasks": tasks,
        "runs": runs,
        "commits": _commits(plan),
        "work": _work(plan),
        "shard_size": config.shard_size,
    }
    if orders := {name: order for name in config.runs if (order := run_order(plan, name))}:
        view["orders"] = orders
    return {**view, "comparisons": comparisons} if comparisons else view


def _runs(plan: Planner) -> list[RunFacts] | None:
    return _of_all(plan, finished_run, plan.config.runs)


def _of_all(plan: Planner, describe: Callable[[Planner, str], T | None], names: Collection[str]) -> list[T] | None:
    """None until all are ready. Each is asked for regardless, so that none waits for another."""
    found = [facts for name in names if (facts := describe(plan, name))]
    return found if len(found) == len(names) else None


@once("source")
def _source(plan: Planner, name: str) -> ReportSource | None:
    text = corpus(plan, name)
    if not text.complete:
        return None
    files = [file.raw for file in text.files]
    return {
        "name": name,
        "key": text.key,
        **text.funnel(),
        "file_count": len(files),
        "files": {file.name: file.sha256 or file.fetched[0]["files"]["raw"]["sha256"] for file in files[:LISTED_FILES]},
        "settings": shown_settings(plan.config.sources[name]),
    }


def _tokenizer(plan: Planner, name: str) -> Described | None:
    record = tokenizer(plan, name)
    return record and {"name": name, "key": record["content"], "settings": shown_settings(plan.config.tokenizers[name])}


def _task(plan: Planner, name: str) -> Described | None:
    record = task_items(plan, name)
    return {"name": name, "key": record["key"], "settings": shown_settings(plan.config.tasks[name])} if record else None


def _dataset(plan: Planner, name: str) -> ReportDataset | None:
    prepared, spec = dataset(plan, name), plan.config.datasets[name]
    scores = shown_scores(plan, name, prepared, spread_out)
    if prepared is None or scores is None:
        return None
    view: ReportDataset = {
        "name": name,
        "key": prepared.key,
        "record": prepared.record["key"],
        "tokenizer": prepared.tokenizer["key"],
        "tokenizer_name": spec.tokenizer,
        "names": prepared.names,
        "listed": spec.all_sources,
        "weights": prepared.weights,
        "contamination": prepared.contamination,
        "settings": shown_settings(spec),
    }
    if prepared.unknown:
        view["unknown"] = prepared.unknown
    return {**view, "scores": scores} if scores else view


def _commits(plan: Planner) -> dict[str, str]:
    pins = {
        record["name"]: plan.ledger.get(f"pin:{key}") or record["value"]
        for (kind, key), record in plan.used.items()
        if kind == "pin"
    }
    return {name: value for name, value in sorted(pins.items()) if len(value) == _COMMIT_DIGITS}


def _work(plan: Planner) -> WorkDone:
    """Records, CPU and GPU milliseconds: by kind, and by the second in which the store got them."""
    work: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(lambda: [0, 0, 0]))
    for (kind, _), record in plan.used.items():
        if made := record.get("made"):
            sums = work[kind][int(made["at"])]
            sums[0] += 1
            sums[1] += int(made["cpu_seconds"] * 1000)  # whole numbers, so that the order of adding cannot matter
            if kind in ("run", "score", "classified", "reference") and record.get("device", "cpu") != "cpu":
                sums[2] += int(record["device_seconds" if kind == "run" else "seconds"] * 1000)
    return work
