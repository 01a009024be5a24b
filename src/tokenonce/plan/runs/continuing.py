"""A run's place in its data, when it starts from another run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tokenonce.config.training import Training
from tokenonce.plan.data.datasets import Prepared
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs.gate import data_of
from tokenonce.plan.runs.weights import continued_state, rates
from tokenonce.store.keys import make_key

if TYPE_CHECKING:
    from tokenonce.stages.train.item import Continued

_LEAST_JUMP = 1.2


def continued(plan: Planner, name: str) -> Continued | None:
    """None for a run that continues no other, and while the store lacks that state."""
    key, run = continued_state(plan, name), plan.config.runs[name]
    if not (key and run.train and plan.store.finished("state", key)):
        return None
    plan.used["state", key] = {}
    parent = str(run.model.run)
    ours, theirs, before = data_of(plan, name), data_of(plan, parent), plan.config.runs[parent].train
    if not (ours and theirs and before):
        return None
    if (parts := same_parts(ours, run.train, theirs, before)) is None:
        return {"state": key, "parts": None}
    seen = {source.key for source in theirs.sources if not source.held_out}
    labels = [[source] for source in ours.sources] if ours.weights else [ours.sources]
    if anew := [
        source.name
        for of, part in zip(labels, parts, strict=True)
        if part is None
        for source in of
        if source.key in seen
    ]:
        plan.tell(
            f"run '{name}' takes {', '.join(anew)} in a new order, so it may meet text again that run '{parent}' has "
            "seen. To go on in the old one, keep `seed` and `sequence_length`, and give both datasets' sources weights."
        )
    return {"state": key, "parts": parts}


def same_parts(ours: Prepared, training: Training, theirs: Prepared, before: Training) -> list[int | None] | None:
    """For each part of a mixture, the parent's whose order it goes on in. None if the whole order goes on."""
    if ours.key == theirs.key and _order(training) == _order(before):
        return None
    known = _parts(theirs) if _order(training) == _order(before) else []
    return [known.index(part) if part in known else None for part in _parts(ours)]


def warn_of_jump(plan: Planner, name: str) -> None:
    """A branch's own schedule starts at `learning_rate`, from which the parent may have come far down."""
    run = plan.config.runs[name]
    parent = str(run.model.run)
    if run.continues and (ours := rates(plan, name)) and (theirs := rates(plan, parent)) and not ours.before:
        before = theirs.at(step := next(iter(run.model.step), theirs.end - theirs.before))
        if ours.peak == theirs.peak and ours.peak_step == 1 and before < ours.peak / _LEAST_JUMP:
            plan.tell(
                f"warning: run '{name}' starts at a learning rate of {ours.peak:g}, but run '{parent}' was at "
                f"{before:.3g} at step {step:,}. Give it that as `learning_rate`, or a `warmup`."
            )


def warn_of_replay(plan: Planner, name: str) -> None:
    runs, data = plan.config.runs, data_of(plan, name)
    training, waiting = runs[name].train, list(runs[name].model.parents)
    while training and data and waiting and not runs[name].continues:
        before, theirs = runs[ancestor := waiting.pop()].train, data_of(plan, ancestor)
        if (
            before
            and theirs
            and _order(before) == _order(training)
            and not set(_parts(theirs)).isdisjoint(_parts(data))
        ):
            cure = "`continue: true` to go on where that stopped, or " * (runs[name].model.run == ancestor)
            plan.tell(
                f"warning: run '{name}' will replay the batches that run '{ancestor}' began with. Under `train`, set "
                f"{cure}another `seed` for another order."
            )
            return
        waiting += runs[ancestor].model.parents


def _order(training: Training) -> tuple[object, ...]:
    return training.seed, training.sequence_length, training.packing == "documents"


def _parts(data: Prepared) -> list[str]:
    """A key for each part of a mixture that is shuffled on its own."""
    keys = [
        make_key("part", source.key, facts["train"])
        for source, facts in zip(data.sources, data.record["sources"], strict=True)
    ]
    return keys if data.weights else [keys[0] if len(keys) == 1 else make_key("parts", keys)]
