"""Finding the model that a run starts from, and the one that it ends with, in the store."""

from dataclasses import dataclass

from tokenonce.config.lineage import is_built
from tokenonce.model.origin import Origin
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.runs import models
from tokenonce.plan.runs.gate import data_of
from tokenonce.store.keys import make_key
from tokenonce.store.records import RunRecord


@dataclass(frozen=True)
class Finished:
    origin: Origin
    record: RunRecord | None  # none for a model that is taken as it is


@once("run")
def finished_model(plan: Planner, name: str) -> Finished | None:
    start = starting_model(plan, name)
    if not plan.config.runs[name].train:
        return start
    key, tokenizer = training_key(plan, name), models.tokenizer_of(plan, name)
    if not (start and key and tokenizer):
        return None
    if record := plan.finished("run", key, "train"):
        return Finished(models.with_weights(start.origin, record, tokenizer), record)
    plan.used["working", key] = {}  # so that `gc` spares its checkpoints
    return None


@once("run")
def starting_model(plan: Planner, name: str) -> Finished | None:
    run, origins = plan.config.runs[name], ingredients(plan, name)
    if origins is None:
        return None
    if not is_built(run):
        return Finished({**origins[0], "config": run.model.config} if run.model.parents else origins[0], None)
    record = plan.finished("run", building_key(origins), "build_model")
    return Finished(models.with_weights(origins[0], record, origins[0]["tokenizer"]), record) if record else None


def ingredients(plan: Planner, name: str) -> list[Origin] | None:
    """The models that a run's first weights come from: its parents', or else its own design."""
    design = models.design(plan, name)
    found = [finished_model(plan, parent) for parent in plan.config.runs[name].model.parents]
    parents = [parent.origin for parent in found if parent]
    if design is None or len(parents) < len(found):
        return None
    parents.sort(key=lambda model: make_key("order", models.content(model)))  # sums depend on their order
    return parents or [design]


def building_key(origins: list[Origin]) -> str:
    return make_key("built", [models.content(origin) for origin in origins])


def training_key(plan: Planner, name: str) -> str | None:
    """None until all that the run is trained from is made."""
    training, start = plan.config.runs[name].train, starting_model(plan, name)
    data, tokenizer = data_of(plan, name), models.tokenizer_of(plan, name)
    if not (training and start and data and tokenizer):
        return None
    return make_key("run", models.content(start.origin), data.key, models.tokenizer_key(tokenizer), training.keyed())
