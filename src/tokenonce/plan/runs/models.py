"""Describing a run's model to jobs, as an origin (see `tokenonce.model.origin`), and to keys."""

from typing import Final

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.lineage import dataset_of, lora_of, objective_of
from tokenonce.model.origin import ADAPTER, Origin
from tokenonce.plan.data import folders
from tokenonce.plan.data.code import user_function
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Subject
from tokenonce.store.keys import files_key, make_key
from tokenonce.store.records import RunRecord, TokenizerFacts

LOG = "log.jsonl"


@once("run")
def design(plan: Planner, name: str) -> Origin | None:
    """The origin of the run's first ancestor, with all later `config`: the run's model in all but its weights.

    It is known before anything is trained, so a whole chain of runs passes the gate before the first takes a GPU.
    """
    run, subject = plan.config.runs[name], Subject("run", name)
    spec, objective = run.model, objective_of(plan.config.runs, name)
    if spec.parents:
        parent = design(plan, spec.parents[0])
        return parent and {**parent, "objective": objective, "config": parent["config"] | spec.config}
    if spec.pretrained:
        model = folders.pretrained(plan, subject, spec.pretrained, spec.revision)
        theirs = _pretrained_tokenizer(plan, name)
        if not (model and theirs):
            return None
        return {"objective": objective, "config": spec.config, "weights": model["files"], "tokenizer": _brief(theirs)}
    factory = user_function(plan, subject, "factory", spec.factory, spec.args, spec.files) if spec.factory else None
    ours = _dataset_tokenizer(plan, name)
    if ours is None:
        return None
    length = run.train.sequence_length if run.train else None
    new: Origin = {"objective": objective, "config": spec.config, "length": length, "tokenizer": ours}
    return {**new, "type": spec.type} if spec.type else factory and {**new, "factory": factory}


def adapted(plan: Planner, name: str, origin: Origin) -> Origin:
    """An origin as the run trains it: with its adapters, if it has any."""
    lora = lora_of(plan.config.runs, name)
    return {**origin, "lora": lora.content()} if lora else origin


def parent_designs(plan: Planner, name: str) -> dict[str, Origin] | None:
    """The models whose weights the run takes, by how a message should call them."""
    spec, own = plan.config.runs[name].model, design(plan, name)
    if spec.pretrained:
        return own and {spec.pretrained: {**own, "config": {}}}
    asked = {f"run '{parent}'": design(plan, parent) for parent in spec.parents}
    found = {label: origin for label, origin in asked.items() if origin}
    return found if len(found) == len(asked) else None


def tokenizer_of(plan: Planner, name: str) -> TokenizerFacts | None:
    """The tokenizer that the run's model is used with, and saved with."""
    if dataset_of(plan.config.runs, name):
        return _dataset_tokenizer(plan, name)
    if parents := plan.config.runs[name].model.parents:
        return tokenizer_of(plan, parents[0])
    origin = design(plan, name)
    return origin and origin["tokenizer"]


def with_weights(origin: Origin, record: RunRecord, its_tokenizer: TokenizerFacts) -> Origin:
    """The origin of the model that a run's record holds. A transformers model's config is among its files."""
    weights = {name: file for name, file in record["files"].items() if name not in (LOG, ADAPTER)}
    stored: Origin = {"objective": origin["objective"], "config": {}, "tokenizer": its_tokenizer, "weights": weights}
    return {**stored, "factory": origin["factory"], "length": origin["length"]} if "factory" in origin else stored


def content(origin: Origin) -> Json:
    """What of an origin decides results."""
    said: Json = {**origin, "tokenizer": tokenizer_key(origin["tokenizer"])}
    if "weights" in origin:
        said["weights"] = files_key(origin["weights"])
    if "factory" in origin:
        said["factory"] = {**origin["factory"], "files": files_key(origin["factory"]["files"])}
    return said


def tokenizer_key(record: TokenizerFacts) -> str:
    facts: Final = ("vocabulary", "vocab_size", "eos_id", "start_id", "bos_id", "pad_id", "mask_id", "special_ids")
    return make_key("tokens", [record[fact] for fact in facts])


def _dataset_tokenizer(plan: Planner, name: str) -> TokenizerFacts | None:
    record = tokenizer(plan, plan.config.datasets[str(dataset_of(plan.config.runs, name))].tokenizer)
    return record and _brief(record)


def _pretrained_tokenizer(plan: Planner, name: str) -> TokenizerFacts | None:
    run = plan.config.runs[name]
    named = plan.config.tokenizers[plan.config.datasets[run.dataset].tokenizer] if run.dataset else None
    if named and named.eos_token and run.model.pretrained in (named.hub, named.path):
        return _dataset_tokenizer(plan, name)  # the same files, which may name no end token by themselves
    try:
        return folders.pretrained_tokenizer(plan, Subject("run", name), str(run.model.pretrained), run.model.revision)
    except UserError:
        if not run.dataset:
            raise
        return _dataset_tokenizer(plan, name)  # a folder with weights alone: only the vocabulary's size can be checked


def _brief(record: TokenizerFacts) -> TokenizerFacts:
    """Without the rest of its record."""
    return {
        "vocabulary": record["vocabulary"],
        "vocab_size": record["vocab_size"],
        "eos_id": record["eos_id"],
        "start_id": record["start_id"],
        "bos_id": record["bos_id"],
        "pad_id": record["pad_id"],
        "mask_id": record["mask_id"],
        "special_ids": record["special_ids"],
        "files": record["files"],
    }
