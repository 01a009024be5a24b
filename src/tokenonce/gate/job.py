"""The job `gate`. It commits a record only for a run that may go ahead, with the facts that the plan reports."""

from tokenonce.batches.mixture import open_mixture
from tokenonce.batches.sequences import write_stretches
from tokenonce.dataset import Dataset
from tokenonce.gate.data import check_data, check_tokenizer
from tokenonce.keys import Json
from tokenonce.spec.training import Training
from tokenonce.task import Task


def run(task: Task, item: Json) -> None:
    training = Training.restore(item["train"]) if item["train"] else None
    check_tokenizer(item)
    files: Json = {}
    facts: Json = {}
    if training:
        dataset = Dataset(task.store, task.store.record("dataset", item["dataset"]) or {})
        stretches = write_stretches(dataset, training.sequence_length) if training.packing == "documents" else None
        mixture = open_mixture(dataset, item["weights"], training, stretches)
        facts = {**check_data(dataset, mixture, item), "stretches": stretches}
        files = {"stretches": stretches["file"]} if stretches else {}
    from tokenonce.gate.model import check_model  # only now, so that a refusal of the data does not wait for torch

    task.store.commit("gate", item["key"], files, **facts, **check_model(task.store, item))
