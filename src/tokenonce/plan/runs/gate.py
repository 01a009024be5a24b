"""Asking for a run's gate, and reporting what it found."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tokenonce.config.base import Json
from tokenonce.config.errors import readable_size
from tokenonce.config.lineage import dataset_of, last_training, lora_of
from tokenonce.config.training import LATER_SETTINGS
from tokenonce.plan.data.datasets import Prepared, dataset
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs import models
from tokenonce.plan.runs.cautions import UNCOUNTED, repetition, tightness, unchecked_size
from tokenonce.plan.runs.hardware import hardware_of
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import make_key
from tokenonce.store.records import GateRecord

if TYPE_CHECKING:
    from tokenonce.stages.gate.item import Item, RunToCheck

CHECKED_EXECUTION: tuple[str, ...] = (
    "sharding",
    "shard_size",
    "activation_checkpointing",
    "attention",
    "experts",
    "compile",
)
CHECKED_EXECUTION += ("tensorboard",)


def data_of(plan: Planner, name: str) -> Prepared | None:
    dataset_name = dataset_of(plan.config.runs, name)
    return dataset(plan, dataset_name) if dataset_name else None


def gate(plan: Planner, name: str, trained: bool) -> GateRecord | None:
    """The gate's record. A run that is `trained` needs no new one, whatever has become of its execution settings."""
    subject, run = Subject("run", name), _to_check(plan, name)
    if run is None:
        plan.later(Step("gate", subject))
        return None
    by_content = {
        "model": models.content(run["model"]),
        "parents": [models.content(parent) for parent in run["parents"].values()],
        "tokenizer": models.tokenizer_key(run["tokenizer"]),
    }
    checked: Json = {**run, **by_content, "names": None, "dataset_name": None}
    key = make_key("gate", checked)
    record = plan.finished("gate", key, "gate")
    if trained and run["train"] and not (record or plan.forced("gate", key)):
        record = plan.finished("gate", _key_without_memory(checked))
    if not record and (not trained or plan.forced("gate", key)):
        item: Item = {"key": key, **run}
        plan.want(Step("gate", subject), item)
    if record and run["train"] and not trained:
        _report(plan, name, record, run["names"])
    return record


def _key_without_memory(checked: Json) -> str:
    """Of a gate that passed before gates counted memory. A run that was trained after it still has its record."""
    execution = {name: value for name, value in checked["execution"].items() if name != "micro_batch_size"}
    execution |= {"activation_checkpointing": True} if execution.get("activation_checkpointing") else {}
    others = {name: value for name, value in checked.items() if name != "hardware"}
    training = {name: value for name, value in checked["train"].items() if name not in LATER_SETTINGS}
    return make_key("gate", {**others, "execution": execution, "train": training})


def _to_check(plan: Planner, name: str) -> RunToCheck | None:
    run, data = plan.config.runs[name], data_of(plan, name)
    model, parents = models.design(plan, name), models.parent_designs(plan, name)
    tokenizer, training = models.tokenizer_of(plan, name), last_training(plan.config.runs, name)
    if model is None or parents is None or tokenizer is None or (run.train and not data):
        return None
    untrained: RunToCheck = {
        "model": models.adapted(plan, name, model),
        "parents": parents,
        "averages": run.model.averages,
        "tokenizer": tokenizer,
        "length": training.sequence_length if training else None,
        "train": None,
        "execution": {},
        "ranks": 1,
    }
    if not (run.train and data):
        return untrained
    hardware = hardware_of(plan, name)
    return {
        **untrained,
        "train": run.train.as_json(),
        "execution": run.execution.keyed(*CHECKED_EXECUTION, *["micro_batch_size"] * bool(hardware["memory"])),
        "hardware": hardware,
        "ranks": _ranks(plan, name),
        "dataset": data.record["key"],
        "weights": data.weights,
        "names": data.names,
        "dataset_name": str(dataset_of(plan.config.runs, name)),
    }


def _ranks(plan: Planner, name: str) -> int:
    asked = plan.config.runs[name].resources
    if not plan.on_slurm:
        return asked.gpus_per_node or 1
    return (asked.nodes or 1) * (asked.gpus_per_node or plan.cluster.gpu.gpus_per_node or 1)


def _report(plan: Planner, name: str, record: GateRecord, names: list[str]) -> None:
    subject, hardware = Subject("run", name), hardware_of(plan, name)
    sources = sorted(zip(names, record["repeats"], strict=True))
    repeats = ", ".join(f"{source} {times:,.2f} times" for source, times in sources if times)
    memory = f"weights, gradients and optimizer take {readable_size(record['state_bytes'])} on each GPU"
    if hardware["memory"]:  # otherwise the job chooses, once it sees its GPU
        memory += f", and {readable_size(record['peak_bytes'])} with a micro-batch of {record['micro_batch_size']:,}"
    adapters = f", and LoRA trains {record['needs']['gradients'] // 4:,}" if lora_of(plan.config.runs, name) else ""
    plan.tell(
        f"{subject}: {record['parameters']:,} parameters{adapters}; {record['steps']:,} steps, "
        f"{record['tokens']:,} tokens, {record['epochs']:,.2f} epochs (repeats: {repeats}); {memory}."
    )
    source, passes = max(sources, key=lambda source: source[1])
    training = plan.config.runs[name].train
    for warning in (
        *record.get("warnings", ()),
        tightness(record["peak_bytes"], hardware),
        hardware["memory"] and not record["needs"]["moments"] and UNCOUNTED,
        plan.on_slurm and unchecked_size(record["state_bytes"], hardware),
        training and repetition(training, f"the source '{source}'", passes),
    ):
        if warning:
            plan.tell(f"warning: {subject}: {warning}")
