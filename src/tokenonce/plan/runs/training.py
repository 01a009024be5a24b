"""A run's finished model: found in the store, or else asked for, parents first."""

from dataclasses import dataclass

from tokenonce.config.base import Json
from tokenonce.plan.planner import Planner, Subject
from tokenonce.plan.runs import models as origins
from tokenonce.plan.runs.gate import data_of, gate
from tokenonce.slurm import request
from tokenonce.store.keys import make_key


@dataclass(frozen=True)
class Finished:
    origin: Json
    record: Json | None  # none for a model that is taken as it is


def finished_model(plan: Planner, name: str, ask: bool) -> Finished | None:
    """With `ask`, the next job towards it is asked for."""
    subject, run = Subject("run", name), plan.config.runs[name]
    start = starting_model(plan, name, ask)
    if not run.train:
        return start
    data, tokenizer = data_of(plan, name), origins.tokenizer_of(plan, name)
    if not (start and data and tokenizer):
        if ask:
            plan.later("train", subject)
        return None
    key = make_key("run", origins.content(start.origin), data.key, origins.tokenizer_key(tokenizer), run.train.keyed())
    if record := plan.have("train", "run", key):
        return Finished(origins.with_weights(start.origin, record, tokenizer), record)
    plan.used["working", key] = {"files": {}}
    if ask and (passed := gate(plan, name, trained=False)):
        item = {
            "model": start.origin,
            "tokenizer": tokenizer,
            "dataset": data.record["key"],
            "weights": data.weights,
            "stretches": passed["stretches"],
            "train": run.train.as_json(),
            "execution": run.execution.as_json(),
            "gpus_per_node": run.resources.gpus_per_node,
        }
        settings = {"results": str((plan.results / "runs" / name).absolute())}
        plan.want("train", subject, key, item, settings=settings, resources=resources(plan, name))
    elif ask:
        plan.later("train", subject)
    return None


def starting_model(plan: Planner, name: str, ask: bool) -> Finished | None:
    run, design = plan.config.runs[name], origins.design(plan, name)
    found = [finished_model(plan, parent, ask) for parent in run.model.parents]
    parents = [parent.origin for parent in found if parent]
    # An average is stored, and so is a new model that will not be trained.
    is_built = run.model.average or not (run.train or run.model.run or run.model.pretrained)
    if design is None or len(parents) < len(found):
        if ask and is_built:
            plan.later("build_model", Subject("run", name))
        return None
    if is_built:
        return _built(plan, name, parents or [design], ask)
    return Finished({**parents[0], "config": run.model.config} if parents else design, None)


def resources(plan: Planner, name: str) -> Json:
    """The run's `resources`, under Snakemake's names."""
    return request.resources(plan.config.runs[name].resources)


def _built(plan: Planner, name: str, models: list[Json], ask: bool) -> Finished | None:
    models = sorted(models, key=lambda model: make_key("order", origins.content(model)))  # sums depend on their order
    subject, key = Subject("run", name), make_key("built", [origins.content(model) for model in models])
    if record := plan.have("build_model", "run", key):
        return Finished(origins.with_weights(models[0], record, models[0]["tokenizer"]), record)
    if ask and gate(plan, name, trained=False):
        plan.want("build_model", subject, key, {"origins": models})
    elif ask:
        plan.later("build_model", subject)
    return None
