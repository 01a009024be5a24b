"""The job `evaluate`. Its settings name one model, and each item is something to score it on."""

from tokenonce.job.job import Job
from tokenonce.job.launch import worker_on_ranks
from tokenonce.job.stages import Worker
from tokenonce.model.device import local_ranks
from tokenonce.stages.evaluate.items import Settings


def open_worker(job: Job) -> Worker:
    settings: Settings = job.settings
    device, available = local_ranks(settings.get("gpus_per_node"))
    ranks = max(local_ranks(settings.get("gpus", 1))[1], min(available, settings.get("ranks", 1)))
    return worker_on_ranks(job, "evaluate", device, ranks, "lower the tasks' `max_length`")
