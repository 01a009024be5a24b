"""The job `gate`. It commits a record only for a run that may go ahead, with the facts that the plan reports."""

from tokenonce.config.base import Json
from tokenonce.config.training import Training
from tokenonce.data.dataset import Dataset
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.model.batches.mixture import open_mixture
from tokenonce.model.batches.sequences import write_stretches
from tokenonce.stages.gate.data import check_data, check_tokenizer


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    training = Training.restore(item["train"]) if item["train"] else None
    check_tokenizer(item)
    files: Json = {}
    facts: Json = {}
    if training:
        dataset = Dataset(job.store, job.store.record("dataset", item["dataset"]) or {})
        stretches = write_stretches(dataset, training.sequence_length) if training.packing == "documents" else None
        mixture = open_mixture(dataset, item["weights"], training, stretches)
        facts = {**check_data(dataset, mixture, item), "stretches": stretches}
        files = {"stretches": stretches["file"]} if stretches else {}
    from tokenonce.stages.gate.model import (
        check_model,  # only now, so that a refusal of the data does not wait for torch
    )

    job.store.commit("gate", item["key"], files, **facts, **check_model(job.store, item))
