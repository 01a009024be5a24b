"""What is told of a finished run: in its model card, the summary and the report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tokenonce.config.base import Json, typed_name
from tokenonce.config.lineage import dataset_of, last_training, lora_of, objective_of, shown_training
from tokenonce.config.run import Model
from tokenonce.config.training import LATER_SETTINGS
from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.runs import models
from tokenonce.plan.runs.gate import data_of, gate
from tokenonce.plan.runs.weights import KnownModel, model_at, starting_model
from tokenonce.store.keys import files_key, make_key

if TYPE_CHECKING:
    from tokenonce.stages.publish.views import RunFacts


def run_facts(plan: Planner, name: str, model: KnownModel, metrics: Json) -> RunFacts:
    spec, data = plan.config.runs[name], data_of(plan, name)
    record, settings = model.record, describe(plan, name)
    counted = record or gate(plan, name, trained=True)
    sources = zip(data.names, data.record["sources"], strict=True) if data and spec.train else ()
    facts: RunFacts = {
        "name": name,
        "key": record["key"] if record else files_key(model.origin["weights"]),
        "model": _model_name(spec.model),
        "trained": spec.train is not None,
        "baseline": spec.train is None and not spec.model.parents,
        "factory": "factory" in model.origin,
        "objective": settings["objective"],
        "dataset": dataset_of(plan.config.runs, name),
        "dataset_key": data.key if data else None,
        "sources": {source: facts["train"]["tokens"] for source, facts in sources if facts["train"]["tokens"]},
        "shares": dict(zip(data.names, data.weights, strict=True)) if data and data.weights else None,
        "tokenizer": models.tokenizer_key(models.tokenizer_of(plan, name) or model.origin["tokenizer"]),
        "parameters": counted and counted.get("parameters"),
        "steps": record and record.get("steps"),
        "tokens": record and record.get("tokens"),
        "device": record and record.get("device"),
        "device_seconds": record and record.get("device_seconds"),
        "ranks": record and record.get("ranks"),
        "precision": record and record.get("precision"),
        "versions": record and record.get("versions"),
        "log": record and record["files"].get(models.LOG),
        "settings": {key: value for key, value in settings.items() if _is_shown(plan, key)},
        "metrics": metrics,
    }
    return {**facts, "earlier_tokens": earlier} if (earlier := _earlier_tokens(plan, name)) else facts


def held_out_key(plan: Planner, name: str) -> str | None:
    """The same for all runs that are validated on the same text, whatever their tokenizers."""
    runs = plan.config.runs
    dataset_name, training = dataset_of(runs, name), last_training(runs, name)
    text = _held_out_key(plan, dataset_name) if dataset_name else None
    masking = training.keyed("mask_probability") if training and objective_of(runs, name) == "masked" else None
    return make_key("masked", text, masking) if text and masking else text


@once("dataset")
def _held_out_key(plan: Planner, name: str) -> str | None:
    data = dataset(plan, name)
    sources = zip(data.sources, data.record["sources"], strict=True) if data else ()
    parts = [
        make_key(
            "held out", sorted(shard.piece.text["content"] for shard in source.shards), held["documents"], held["bytes"]
        )
        for source, facts in sources
        if (held := facts["validation"])["tokens"]
    ]
    return make_key("held out", sorted(parts)) if parts else None


@once("run")
def _earlier_tokens(plan: Planner, name: str) -> int:
    """That its first weights have been trained on here. Of models that are averaged, the one with the most counts."""
    spec, counts = plan.config.runs[name].model, [0]
    for parent in spec.parents:
        for model in (model_at(plan, parent, step) for step in spec.step or [None]):
            is_trained = model and model.record and plan.config.runs[parent].train
            counts.append(
                _earlier_tokens(plan, parent) + (model.record["tokens"] if is_trained and model and model.record else 0)
            )
    return max(counts)


def describe(plan: Planner, name: str) -> Json:
    """All that is in the run's key, readably. What is not known yet is left out."""
    run, data, start = plan.config.runs[name], data_of(plan, name), starting_model(plan, name)
    said: Json = {"objective": objective_of(plan.config.runs, name), "model.type": run.model.type}
    said |= {f"model.config.{setting}": value for setting, value in run.model.config.items()}
    said |= {f"train.{setting}": value for setting, value in (shown_training(plan.config.runs, name) or {}).items()}
    if lora := lora_of(plan.config.runs, name):
        said |= {f"model.lora.{setting}": value for setting, value in lora.content().items()}
    if data:
        said |= {"dataset": data.record["key"][:12], "tokenizer": models.tokenizer_key(data.tokenizer)[:12]}
        said |= {
            f"dataset.weights.{source}": weight for source, weight in zip(data.names, data.weights or [], strict=False)
        }
    if start and "weights" in start.origin:
        said["model.weights"] = files_key(start.origin["weights"])[:12]
    if start and (factory := start.origin.get("factory")):
        said["model.factory"] = factory["entry"]
        said |= {f"model.args.{setting}": value for setting, value in factory["args"].items()}
        said |= {f"model.files.{place}": file["sha256"][:12] for place, file in factory["files"].items()}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in said.items() if value is not None}


def _is_shown(plan: Planner, key: str) -> bool:
    section, _, name = key.partition(".")
    later = [field for field in LATER_SETTINGS if typed_name(field) == name]
    if section == "train" and later:  # so that results which lack them stay current
        return any(run.train and run.train.keyed(*later) for run in plan.config.runs.values())
    return section in ("model", "train")


def _model_name(spec: Model) -> str:
    if spec.parents:
        at = f" at step{'s' * (len(spec.step) > 1)} {', '.join(map(str, spec.step))}" if spec.step else ""
        return f"average of {', '.join(spec.parents)}{at}" if spec.averages else f"run {spec.run}{at}"
    return spec.pretrained or spec.factory or f"new {spec.type}"
