"""Asking for the weights that a run ends with, or has at some step, and its parents' first."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from tokenonce.config.lineage import is_built, lora_of
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.restore import ask_to_restore
from tokenonce.plan.runs import models, sharing
from tokenonce.plan.runs.checks import may_train
from tokenonce.plan.runs.continuing import continued, warn_of_jump, warn_of_replay
from tokenonce.plan.runs.gate import data_of, gate
from tokenonce.plan.runs.hardware import hardware_of
from tokenonce.plan.runs.reference import has_reference, reference_files
from tokenonce.plan.runs.weights import (
    KnownModel,
    building_key,
    course,
    final_model,
    finished_model,
    ingredients,
    model_at,
    rates,
    starting_model,
    training_key,
    why_trained_again,
)
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.course import Course

if TYPE_CHECKING:
    from tokenonce.stages import build_model
    from tokenonce.stages.train import item as train


@once("run")
def ask_for_weights(plan: Planner, name: str) -> None:
    run = plan.config.runs[name]
    if run.train and is_at_hand(plan, Step("train", Subject("run", name)), final_model(plan, name)):
        sharing.spare_states(plan, name)
        return
    _ask_for_start(plan, name)
    if run.train:
        sharing.announce(plan, name)
        _ask_to_train(plan, name, until=None)


def is_at_hand(plan: Planner, step: Step, model: KnownModel | None) -> bool:
    """Whether the store has what this step makes, or may get it back."""
    return model is not None and (model.is_stored or ask_to_restore(plan, step, model.record, models.LOG))


@once("run")
def _ask_for_start(plan: Planner, name: str) -> None:
    run = plan.config.runs[name]
    if is_built(run) and is_at_hand(plan, Step("build_model", Subject("run", name)), starting_model(plan, name)):
        return
    if run.continues and lora_of(plan.config.runs, name):  # its frozen weights are those that its parent started from
        _ask_for_start(plan, str(run.model.run))
    for parent in run.model.parents:
        for step in run.model.step or [None]:
            _ask_for_parent(plan, name, parent, step)
    if is_built(run):
        _ask_to_build(plan, name)


def _ask_for_parent(plan: Planner, name: str, parent: str, step: int | None) -> None:
    continues = plan.config.runs[name].continues
    theirs = course(plan, parent) if step or continues else None
    if step is None or (theirs and step == theirs.steps):
        ask_for_weights(plan, parent)
        if not (continues and finished_model(plan, parent)):
            return
    if theirs is None:
        return _ask_for_start(plan, parent)
    step, subject = step or theirs.steps, Subject("run", parent)
    has_state = not continues or plan.store.finished("state", theirs.state_key(step))
    if is_at_hand(plan, Step("train", subject), model_at(plan, parent, step)) and has_state:
        return None
    reached = max([sharing.checkpointed(plan, parent), *theirs.stored_states(plan.store)])
    if (finished_model(plan, parent) or reached > step) and (start := sharing.best_state(plan, theirs, step)) < step:
        plan.tell(
            f"run '{name}' needs the {'state' if continues else 'weights'} of {subject} at step {step:,}, which the "
            f"store lacks. So the steps from {start + 1:,} to there are computed again."
        )
    _ask_for_start(plan, parent)
    return _ask_to_train(plan, parent, until=step)


def _ask_to_build(plan: Planner, name: str) -> None:
    step, parts = Step("build_model", Subject("run", name)), ingredients(plan, name)
    if parts and all(part.is_stored for part in parts) and gate(plan, name, trained=False):
        origins = [part.origin for part in parts]
        item: build_model.Item = {"key": building_key(origins), "origins": origins}
        plan.want(step, item)
    else:
        plan.later(step)


def _ask_to_train(plan: Planner, name: str, until: int | None) -> None:
    """Steps that several runs wait for are a job of their own, after which all of those runs go on at once."""
    subject, run = Subject("run", name), plan.config.runs[name]
    if why := why_trained_again(plan, name):
        plan.tell(f"{subject} is trained again, since {why}.")
    item, own = _item(plan, name), course(plan, name)
    start = sharing.best_state(plan, own, until or own.steps) if own else 0
    forks = sharing.forks(plan, name, own, start) if own else None
    if not (item and own) or forks is None:
        plan.later(Step("train", subject))
        return
    states, snapshots = sharing.keeps(plan, name, own)
    item |= {"course": asdict(own), "state": start, "states": sorted(states), "snapshots": sorted(snapshots)}
    step = Step("train", subject)
    if stop := min((fork for fork in forks if fork <= (until or own.steps)), default=until):
        step, item = _up_to(plan, subject, own, item, stop)
        if until is None:
            plan.later(Step("train", subject))
    if any(start < kept <= min(own.fork, stop or own.steps) for kept in item["states"]):
        item["claims_trunk"], plan.used["working", own.trunk_folder(plan.store).name] = True, {}
    settings: train.Settings = {"results": str((plan.results / "runs" / name).absolute())}
    if finished_model(plan, name):
        settings["is_unfinished"] = False
    plan.want(step, item, settings=settings, resources=run.resources)


def _up_to(plan: Planner, subject: Subject, own: Course, item: train.Item, stop: int) -> tuple[Step, train.Item]:
    """Its key is that of the state at `stop`, or of the snapshot if only that is missing."""
    kind, key = ("run", own.snapshot_key(stop)) if item["state"] == stop else ("state", own.state_key(stop))
    plan.used["working", key] = {}
    part: train.Item = {**item, "key": key, "makes": kind, "until": stop, "states": sorted({*item["states"], stop})}
    return Step("train", subject, Subject("step", f"{'to' if kind == 'state' else 'at'}-{stop}")), part


def _item(plan: Planner, name: str) -> train.Item | None:
    run, data, start = plan.config.runs[name], data_of(plan, name), starting_model(plan, name)
    key, schedule = training_key(plan, name), rates(plan, name)
    tokenizer, passed, taken_over = models.tokenizer_of(plan, name), gate(plan, name, False), continued(plan, name)
    is_ready = may_train(plan, name) and start and start.is_stored and (taken_over or not run.continues)
    if passed:
        warn_of_replay(plan, name)
        warn_of_jump(plan, name)
    if not (is_ready and run.train and key and start and data and tokenizer and passed and schedule):
        if has_reference(plan, name):
            plan.later(Step("reference", Subject("run", name)))
        return None
    item: train.Item = {
        "key": key,
        "model": start.origin,
        "tokenizer": tokenizer,
        "dataset": data.record["key"],
        "weights": data.weights,
        "stretches": passed["stretches"],
        "train": run.train.as_json(),
        "execution": run.execution.as_json(),
        "gpus_per_node": run.resources.gpus_per_node,
        "needs": passed["needs"],
        "memory_per_gpu": hardware_of(plan, name)["memory"],
        "stops": data.stops,
        "rates": asdict(schedule),
        "continued": taken_over,
    }
    if not has_reference(plan, name):
        return item
    reference = reference_files(plan, name)
    return None if reference is None else {**item, "reference": reference}
