"""A comparison's rows: each variant on each metric that it was measured on as the baseline was."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tokenonce.config.errors import some
from tokenonce.stages.publish.comparison.statistics import CONFIDENCE, difference, verdict
from tokenonce.stages.publish.report.scores import PER_TOKEN, metrics_of
from tokenonce.stages.publish.views import ComparedRun, ComparisonView, VariantView


class Metric(NamedTuple):
    task: str
    name: str
    higher_is_better: bool

    def __str__(self) -> str:
        return f"{self.task}.{self.name}"


class Row(NamedTuple):
    """Its fields are the columns of table.csv."""

    variant: str
    metric: str
    runs: int
    mean: float
    sd: float | None
    difference: float | None
    low: float | None
    high: float | None
    verdict: str
    paired: bool | None


@dataclass
class Table:
    rows: dict[Metric, list[Row]]
    variants: dict[Metric, list[VariantView]]  # those that can be compared on it
    notes: list[str]


def compare(view: ComparisonView) -> Table:
    baseline, *others = view["variants"]
    table, left_out = Table({}, {}, []), defaultdict[tuple[str, str], list[str]](list)
    for metric in _metrics(view):
        reasons = {variant["label"]: _why_not(metric, variant, baseline) for variant in view["variants"]}
        alike = [variant for variant in others if not reasons[variant["label"]]]
        for label, reason in reasons.items():
            left_out[label, str(reason)] += [str(metric)] * bool(reason)
        if not reasons[baseline["label"]] and (alike or not others):
            table.variants[metric] = [baseline, *alike]
            table.rows[metric] = [_row(metric, variant, baseline) for variant in table.variants[metric]]
    rows = [row for of_metric in table.rows.values() for row in of_metric]
    table.notes = [_about_tests(rows), *_about_runs(view, rows)]
    table.notes += [
        f"'{label}' is left out of {some(names)}, since {why}." for (label, why), names in left_out.items() if names
    ]
    return table


def _metrics(view: ComparisonView) -> list[Metric]:
    """A group's members would multiply the tests, and a metric with no direction can have no verdict."""
    found = (
        Metric(task, name, direction)
        for variant in view["variants"]
        for run in variant["runs"]
        for task, scores in run["metrics"].items()
        for name, direction in metrics_of(scores).items()
        if "/" not in task and direction is not None
    )
    return list(dict.fromkeys(found))


def _why_not(metric: Metric, variant: VariantView, baseline: VariantView) -> str | None:
    if not all(metric.name in run["metrics"].get(metric.task, {}) for run in variant["runs"]):
        return "not all of its runs have that score"
    ours, theirs = variant["runs"][0], baseline["runs"][0]
    if metric.task == "validation" and ours["held_out"] != theirs["held_out"]:
        return (
            "its held-out text, or how much of that is masked, is not the baseline's. Give both the same "
            "`validation.sources` and `mask_probability`, or use a task"
        )
    if metric.name == "preference_loss" and ours.get("rewards") != theirs.get("rewards"):
        return "its `beta` or its reference is not the baseline's. `reward_accuracy` needs neither"
    if metric.name in PER_TOKEN and "harness" not in ours["metrics"][metric.task]:
        if ours["objective"] != theirs["objective"]:
            return "its objective is not the baseline's"
        if ours["tokenizer"] != theirs["tokenizer"]:
            return "its tokenizer is not the baseline's, and a loss counts tokens. `bits_per_byte` does not"
    if metric.task == "validation" and ours.get("of_conversations") and _scored(ours) != _scored(theirs):
        return (
            "it was scored on other parts of the held-out conversations than the baseline. Give both the same "
            "`sequence_length`, `loss_on` and chat template, or use a task"
        )
    return None


def _scored(run: ComparedRun) -> tuple[int | None, int | None]:
    return run["metrics"]["validation"].get("tokens"), run["metrics"]["validation"].get("pairs")


def _row(metric: Metric, variant: VariantView, baseline: VariantView) -> Row:
    scores = _by_seed(metric, variant["runs"])
    spread = statistics.stdev(scores.values()) if len(scores) > 1 else None
    own = variant["label"], str(metric), len(scores), statistics.fmean(scores.values()), spread
    if variant is baseline:
        return Row(*own, None, None, None, "baseline", None)
    found = difference(scores, _by_seed(metric, baseline["runs"]))
    low, high = (None, None) if found.margin is None else (found.mean - found.margin, found.mean + found.margin)
    return Row(*own, found.mean, low, high, verdict(found, metric.higher_is_better), found.is_paired)


def _by_seed(metric: Metric, runs: list[ComparedRun]) -> dict[str, float]:
    return {run["seed"]: run["metrics"][metric.task][metric.name] for run in runs}


def _about_tests(rows: list[Row]) -> str:
    tested = [row for row in rows if row.low is not None]
    if not tested:
        return "No difference was tested."
    metrics = len({row.metric for row in tested})
    return (
        f"{len(tested):,} difference{'s were' if len(tested) > 1 else ' was'} tested, on {metrics:,} "
        f"metric{'s' * (metrics > 1)}, each at {CONFIDENCE:.0%} and with no correction for their number. If all "
        f"variants were equal, {len(tested) * (1 - CONFIDENCE):.2g} of them would be better or worse by chance."
    )


def _about_runs(view: ComparisonView, rows: list[Row]) -> list[str]:
    notes = []
    if lone := [repr(variant["label"]) for variant in view["variants"] if len(variant["runs"]) < 2]:
        notes.append(
            f"There are too few runs of {some(lone)}: one run shows nothing of the noise between seeds. Sweep "
            "`train.seed` over three values or more."
        )
    counts = {variant["label"]: len(variant["runs"]) for variant in view["variants"]}
    if 2 in counts.values() and any(row.low is not None for row in rows):
        notes.append(
            "With two seeds an interval is very wide, so 'within noise' says little. Three or more are better."
        )
    tied = [row for row in rows if row.verdict == "too few runs" and min(row.runs, next(iter(counts.values()))) > 1]
    if tied:
        notes.append(
            f"The seeds show no spread in {some(dict.fromkeys(row.metric for row in tied))}, which is too coarse "
            "for so few runs. Add seeds, or items to the task."
        )
    return notes
