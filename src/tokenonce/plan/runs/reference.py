"""The reference model's log-probabilities for `objective: preference`. They are stored for each shard of pairs."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from tokenonce.config.lineage import last_training, objective_of, reference_owner
from tokenonce.config.objective import CAUSAL, OBJECTIVES
from tokenonce.model.origin import Origin
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.runs import models
from tokenonce.plan.runs.gate import data_of
from tokenonce.plan.runs.weights import starting_model
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import files_key, make_key
from tokenonce.store.records import StoredFile

if TYPE_CHECKING:
    from tokenonce.stages.reference import items as reference


def has_reference(plan: Planner, name: str) -> bool:
    return OBJECTIVES[objective_of(plan.config.runs, name)].compares


@once("run")
def reference_keys(plan: Planner, name: str) -> list[str] | None:
    """For each shard of the run's dataset. Asking has `gc` spare them for the runs that a sweep may gain."""
    origin, data, training = _origin(plan, name), data_of(plan, name), last_training(plan.config.runs, name)
    if not (origin and data and training):
        return None
    model = make_key("reference model", models.content(origin), training.sequence_length, training.precision)
    keys = [make_key("reference", model, files_key(shard["files"])) for shard in data.record["shards"]]
    for key in keys:
        if not plan.record("reference", key):  # one that is there counts in the report's costs
            plan.used.setdefault(("reference", key), {})
    return keys


def reference_files(plan: Planner, name: str) -> list[StoredFile] | None:
    """Ask for those that are missing. The run must have passed its checks."""
    step, run = Step("reference", Subject("run", name)), plan.config.runs[name]
    keys, origin, data = reference_keys(plan, name), _origin(plan, name), data_of(plan, name)
    start, training = (
        starting_model(plan, reference_owner(plan.config.runs, name)),
        last_training(plan.config.runs, name),
    )
    records = [plan.finished("reference", key, step.rule) for key in keys or ()]
    if keys and all(records):
        return [record["files"]["log_probabilities"] for record in records if record]
    if not (keys and origin and data and training and start and start.is_stored):
        plan.later(step)
        return None
    settings: reference.Settings = {
        "model": origin,
        "dataset": data.record["key"],
        "length": training.sequence_length,
        "precision": training.precision,
        "execution": run.execution.keyed("sharding", "shard_size"),
        "gpus_per_node": run.resources.gpus_per_node,
    }
    for shard in (shard for shard, record in enumerate(records) if not record):
        item: reference.Item = {"key": keys[shard], "shard": shard}
        plan.want(step, item, settings=settings, resources=run.resources, size=data.record["shards"][shard]["tokens"])
    return None


def awaits_forced_reference(plan: Planner, name: str) -> bool:
    """Ask for what `-R reference` wants of a run that is trained, as long as the store has its starting model."""
    if not (has_reference(plan, name) and any(plan.forced("reference", k) for k in reference_keys(plan, name) or ())):
        return False
    start = starting_model(plan, reference_owner(plan.config.runs, name))
    return bool(start and start.is_stored) and reference_files(plan, name) is None


def _origin(plan: Planner, name: str) -> Origin | None:
    start = starting_model(plan, reference_owner(plan.config.runs, name))
    if start is None:
        return None
    return cast(Origin, {part: of for part, of in start.origin.items() if part != "lora"} | {"objective": CAUSAL.name})
