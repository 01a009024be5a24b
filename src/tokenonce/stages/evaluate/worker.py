"""The job `evaluate`. Its settings name one model, and each item is something to score it on."""

from tokenonce.job.job import Job
from tokenonce.job.launch import is_rank, launching_worker
from tokenonce.job.stages import Worker
from tokenonce.model.device import local_ranks
from tokenonce.stages.evaluate.items import Settings


def open_worker(job: Job) -> Worker:
    settings: Settings = job.settings
    device, available = local_ranks(settings.get("gpus_per_node"))
    ranks = max(local_ranks(settings.get("gpus", 1))[1], min(available, settings.get("ranks", 1)))
    if is_rank() or ranks == 1:
        from tokenonce.stages.evaluate.rank import Rank  # a process that only starts ranks needs no transformers

        return Rank(job).score
    return launching_worker(job, "evaluate", device, ranks, "lower the tasks' `max_length`")
