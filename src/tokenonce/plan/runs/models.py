"""Describing a run's model to jobs, as an origin (see `tokenonce.model`), and to keys."""

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.lineage import dataset_of, objective_of
from tokenonce.plan.data import folders
from tokenonce.plan.data.code import user_function
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Subject
from tokenonce.store.keys import files_key, make_key

TOKENIZER_FACTS = ("vocabulary", "vocab_size", "eos_id", "start_id", "bos_id", "pad_id", "mask_id", "special_ids")
LOG = "log.jsonl"


@once("run")
def design(plan: Planner, name: str) -> Json | None:
    """The origin of the run's first ancestor, with all later `config`: the run's model in all but its weights.

    It is known before anything is trained, so a whole chain of runs passes the gate before the first takes a GPU.
    """
    run, subject = plan.config.runs[name], Subject("run", name)
    spec, own = run.model, {"objective": objective_of(plan.config.runs, name), "config": run.model.config}
    if spec.parents:
        parent = design(plan, spec.parents[0])
        return parent and {**parent, **own, "config": parent["config"] | spec.config}
    if spec.pretrained:
        model = folders.pretrained(plan, subject, spec.pretrained, spec.revision)
        its_tokenizer = _pretrained_tokenizer(plan, name)
        return model and its_tokenizer and {**own, "weights": model["files"], "tokenizer": _brief(its_tokenizer)}
    source: Json = {"type": spec.type}
    if spec.factory:
        source = {"factory": user_function(plan, subject, "factory", spec.factory, spec.args, spec.files)}
    ours = _dataset_tokenizer(plan, name)
    length = run.train.sequence_length if run.train else None
    return {**own, **source, "length": length, "tokenizer": ours} if ours and all(source.values()) else None


def parent_designs(plan: Planner, name: str) -> Json | None:
    """The models whose weights the run takes, by how a message should call them."""
    spec, own = plan.config.runs[name].model, design(plan, name)
    if spec.pretrained:
        return own and {spec.pretrained: {**own, "config": {}}}
    designs = {f"run '{parent}'": design(plan, parent) for parent in spec.parents}
    return designs if all(designs.values()) else None


def tokenizer_of(plan: Planner, name: str) -> Json | None:
    """The tokenizer that the run's model is used with, and saved with."""
    if dataset_of(plan.config.runs, name):
        return _dataset_tokenizer(plan, name)
    parents = plan.config.runs[name].model.parents
    return tokenizer_of(plan, parents[0]) if parents else (design(plan, name) or {}).get("tokenizer")


def with_weights(origin: Json, record: Json, its_tokenizer: Json) -> Json:
    """The origin of the model that a run's record holds. A transformers model's config is among its files."""
    kept = {name: origin[name] for name in ("factory", "length") if "factory" in origin}
    weights = {name: file for name, file in record["files"].items() if name != LOG}
    return {**kept, "objective": origin["objective"], "config": {}, "tokenizer": its_tokenizer, "weights": weights}


def content(origin: Json) -> Json:
    """What of an origin decides results."""
    said = {**origin, "tokenizer": tokenizer_key(origin["tokenizer"])}
    if "weights" in origin:
        said["weights"] = files_key(origin["weights"])
    if "factory" in origin:
        said["factory"] = {**origin["factory"], "files": files_key(origin["factory"]["files"])}
    return said


def tokenizer_key(record: Json) -> str:
    return make_key("tokens", [record[fact] for fact in TOKENIZER_FACTS])


def _dataset_tokenizer(plan: Planner, name: str) -> Json | None:
    record = tokenizer(plan, plan.config.datasets[str(dataset_of(plan.config.runs, name))].tokenizer)
    return record and _brief(record)


def _pretrained_tokenizer(plan: Planner, name: str) -> Json | None:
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


def _brief(record: Json) -> Json:
    return {fact: record[fact] for fact in (*TOKENIZER_FACTS, "files")}
