"""The view of a comparison: each variant's runs with their scores, and what those scores were measured on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tokenonce.config.lineage import last_training
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.runs.facts import held_out_key
from tokenonce.plan.runs.gate import data_of
from tokenonce.plan.runs.reference import has_reference, reference_keys
from tokenonce.plan.runs.views import curve, finished_run
from tokenonce.plan.steps import Subject
from tokenonce.plan.views import show
from tokenonce.store.keys import make_key

if TYPE_CHECKING:
    from tokenonce.stages.publish.views import ComparedRun, ComparisonView, VariantView


def show_comparison(plan: Planner, name: str) -> bool:
    view = comparison_view(plan, name)
    return view is not None and show(plan, Subject("comparison", name), f"comparisons/{name}", view)


@once("comparison")
def comparison_view(plan: Planner, name: str) -> ComparisonView | None:
    spec = plan.config.comparisons[name]
    grouped = spec.variants(plan.config.runs)
    asked = {run: _compared(plan, run, seed) for variant in grouped for seed, run in variant.runs.items()}
    found = {run: compared for run, compared in asked.items() if compared}
    if len(found) < len(asked):
        return None
    variants: list[VariantView] = [
        {"label": variant.label, "runs": [found[run] for run in variant.runs.values()]} for variant in grouped
    ]
    return {"writer": "report:comparison", "name": name, "by": ", ".join(spec.by), "variants": variants}


def _compared(plan: Planner, name: str, seed: str) -> ComparedRun | None:
    facts, points = finished_run(plan, name), curve(plan, name)
    if facts is None or points is None:
        return None
    compared: ComparedRun = {
        "name": name,
        "seed": seed,
        "tokenizer": facts["tokenizer"],
        "objective": facts["objective"],
        "held_out": held_out_key(plan, name),
        "earlier_tokens": facts.get("earlier_tokens", 0),
        "metrics": facts["metrics"],
        "curve": points,
    }
    data, training = data_of(plan, name), last_training(plan.config.runs, name)
    if data and any("chat" in shard for shard in data.record["shards"]):
        compared["of_conversations"] = True
    if training and has_reference(plan, name):
        compared["rewards"] = make_key("rewards", training.beta, reference_keys(plan, name))
    return compared
