"""A run, from its gate to its results."""

from tokenonce.config.base import Json
from tokenonce.config.lineage import dataset_of, last_training, objective_of
from tokenonce.plan import views
from tokenonce.plan.data.code import INSTALLED
from tokenonce.plan.planner import Planner, Subject
from tokenonce.plan.runs import models as origins
from tokenonce.plan.runs.gate import data_of, gate
from tokenonce.plan.runs.scores import ready_tasks, task_scores
from tokenonce.plan.runs.training import Finished, finished_model, resources, starting_model
from tokenonce.store.keys import files_key, make_key


def prepare(plan: Planner, name: str) -> bool:
    """Ask for all that needs no GPU, for the run and those that it starts from. Gives whether it may go ahead."""
    run = plan.config.runs[name]
    parents = [prepare(plan, parent) for parent in run.model.parents]
    data_of(plan, name)
    trained = bool(run.train and finished_model(plan, name, ask=False))
    gated = bool(gate(plan, name, trained)) or trained
    return ready_tasks(plan, name, gated) is not None and gated and all(parents)


def follow(plan: Planner, name: str) -> Json | None:
    """Ask for the run's next jobs. Once there are none, give the view of its `metrics.json`."""
    subject, passed = Subject("run", name), prepare(plan, name)
    model = finished_model(plan, name, ask=True)
    if not (model and passed):
        if _is_validated(plan, name) or plan.config.runs[name].evaluate:
            plan.later("evaluate", subject)
        return None
    shown, metrics = _show(plan, name, model), _validation(plan, name, model.origin)
    scores = task_scores(plan, name, model.origin, lambda key, item: score(plan, name, model.origin, key, item))
    metrics = None if metrics is None or scores is None else metrics | scores
    return {"writer": "run:metrics", "metrics": metrics} if shown and metrics is not None else None


def describe(plan: Planner, name: str) -> Json:
    """All that is in the run's key, readably. What is not known yet is left out."""
    run, data, start = plan.config.runs[name], data_of(plan, name), starting_model(plan, name, ask=False)
    said: Json = {"objective": objective_of(plan.config.runs, name), "model.type": run.model.type}
    said |= {f"model.config.{setting}": value for setting, value in run.model.config.items()}
    said |= {f"train.{setting}": value for setting, value in (run.train.as_json() if run.train else {}).items()}
    if data:
        said |= {"dataset": data.record["key"][:12], "tokenizer": origins.tokenizer_key(data.tokenizer)[:12]}
        said |= {
            f"dataset.weights.{each}": weight for each, weight in zip(data.names, data.weights or [], strict=False)
        }
    if start and "weights" in start.origin:
        said["model.weights"] = files_key(start.origin["weights"])[:12]
    if start and (factory := start.origin.get("factory")):
        said["model.factory"] = factory["entry"]
        said |= {f"model.args.{setting}": value for setting, value in factory["args"].items()}
        said |= {f"model.files.{place}": file["sha256"][:12] for place, file in factory["files"].items()}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in said.items() if value is not None}


def _show(plan: Planner, name: str, model: Finished) -> bool:
    subject, factory = Subject("run", name), model.origin.get("factory")
    files = model.origin["weights"] | (origins.tokenizer_of(plan, name) or model.origin["tokenizer"])["files"]
    if factory:
        files |= {f"factory/{place}": file for place, file in factory["files"].items() if place != INSTALLED}
    call = factory and {"factory": factory["entry"], "args": factory["args"]}
    shown = [views.show(plan, subject, f"runs/{name}/model", {"writer": "run:model", "files": files, "factory": call})]
    if model.record and origins.LOG in model.record["files"]:
        view = {"writer": "run:log", "file": model.record["files"][origins.LOG]}
        shown.append(views.show(plan, subject, f"runs/{name}/log.jsonl", view))
    return all(shown)


def _is_validated(plan: Planner, name: str) -> bool:
    if data := data_of(plan, name):
        return any(source["validation"]["tokens"] for source in data.record["sources"])
    return dataset_of(plan.config.runs, name) is not None


def _validation(plan: Planner, name: str, origin: Json) -> Json | None:
    """The run's metrics under "validation", or none at all if nothing is held out."""
    subject, data, tokenizer = Subject("run", name), data_of(plan, name), origins.tokenizer_of(plan, name)
    if not _is_validated(plan, name):
        return {}
    if not (data and tokenizer):
        plan.later("evaluate", subject)
        return None
    training = last_training(plan.config.runs, name)
    layout = {"length": training.sequence_length, **training.keyed("packing", "mask_probability")} if training else {}
    key = make_key("validation", origins.content(origin), data.record["key"], origins.tokenizer_key(tokenizer), layout)
    item = {"type": "validation", "dataset": data.record["key"], "tokenizer": tokenizer, "layout": layout}
    if not (record := score(plan, name, origin, key, item)):
        return None
    by_source = {
        source: metrics for source, metrics in sorted(zip(data.names, record["sources"], strict=True)) if metrics
    }
    return {"validation": {**record["metrics"], "sources": by_source}}


def score(plan: Planner, name: str, origin: Json, key: str, item: Json) -> Json | None:
    """A score's record, or else a request for it. A run's missing scores share one job, on one GPU."""
    record = plan.have("evaluate", "score", key)
    if not record:
        one_gpu = {
            each: value for each, value in resources(plan, name).items() if each not in ("nodes", "gpus_per_node")
        }
        plan.want("evaluate", Subject("run", name), key, item, settings={"model": origin}, resources=one_gpu)
    return record
