"""The job `gate`. It commits a record only for a run that may go ahead, with the facts that the plan reports.

Its other items each check a few gigabytes of a large dataset, and store their checksums for the jobs on GPUs, or find
how the run can be scored within its GPUs' memory.
"""

from functools import partial
from typing import cast

from tokenonce.config.base import Json
from tokenonce.config.training import Execution, Training
from tokenonce.data.dataset import stored_dataset
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.model.batches.mixture import open_mixture, write_table
from tokenonce.model.batches.packs import pack_rule
from tokenonce.model.origin import objective_in
from tokenonce.stages.gate.conversations import check_conversations
from tokenonce.stages.gate.data import check_data, check_small_files, check_tokenizer
from tokenonce.stages.gate.item import ChecksumsItem, Item, ScoringItem
from tokenonce.store.checksums import Group, store_checksums
from tokenonce.store.records import Files


def open_worker(job: Job) -> Worker:
    return partial(_check, job)


def _check(job: Job, item: Item | ChecksumsItem | ScoringItem) -> None:
    if "tasks" in item:
        if not job.may_skip("scoring_fit", item["key"]):
            from tokenonce.stages.gate.scoring import check_scoring

            job.store.commit("scoring_fit", item["key"], {}, **check_scoring(job.store, cast(ScoringItem, item)))
    elif "block" not in item:
        _check_run(job, cast(Item, item))
    elif not job.may_skip("checksums", item["key"]):
        group = cast(ChecksumsItem, item)
        store_checksums(job.store, Group(group["files"], group["block"]))


def _check_run(job: Job, item: Item) -> None:
    training = Training.restore(item["train"]) if item["train"] else None
    check_tokenizer(item)
    files: Files = {}
    facts: Json = {}
    if training:
        dataset = stored_dataset(job.store, item["dataset"])
        pairs = objective_in(item["model"]).compares
        stretches = write_table(dataset, training, pairs)
        if stretches and "packs" in stretches:
            rule = pack_rule(training.sequence_length, training.packing, training.loss_on, pairs)
            facts["warnings"] = check_conversations(dataset, stretches["packs"], item["names"], rule)
        mixture = open_mixture(dataset, item["weights"], training, stretches, pairs)
        facts |= {**check_data(dataset, mixture, item), "stretches": stretches}
        check_small_files(dataset)
        files = {"stretches": stretches["file"]} if stretches else {}
    # Only now, so that a refusal of the data does not wait for torch.
    from tokenonce.model.lora import count_parameters
    from tokenonce.stages.gate.memory import check_training
    from tokenonce.stages.gate.model import checked_outline

    outline = checked_outline(job.store, item)
    if training:
        facts |= check_training(outline, training, Execution.restore(item["execution"]), item["hardware"])
    parameters = count_parameters(outline)
    job.store.commit("gate", item["key"], files, **facts, parameters=parameters)
