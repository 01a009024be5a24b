"""The job `classify`, which starts a rank for each GPU where Slurm has not."""

from tokenonce.job.job import Job
from tokenonce.job.launch import is_rank, launching_worker
from tokenonce.job.stages import Worker
from tokenonce.model.device import local_ranks
from tokenonce.stages.classify.items import Settings


def open_worker(job: Job) -> Worker:
    settings: Settings = job.settings
    device, ranks = local_ranks(settings["gpus_per_node"])
    if is_rank() or ranks == 1:
        from tokenonce.stages.classify.rank import open_rank  # a process that only starts ranks needs no transformers

        return open_rank(job)
    return launching_worker(job, "classify", device, ranks, "lower the score's `max_length`")
