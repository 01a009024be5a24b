"""The job `classify`, which starts a rank for each GPU where Slurm has not."""

from tokenonce.job.job import Job
from tokenonce.job.launch import worker_on_ranks
from tokenonce.job.stages import Worker
from tokenonce.model.device import local_ranks
from tokenonce.stages.classify.items import Settings


def open_worker(job: Job) -> Worker:
    settings: Settings = job.settings
    device, ranks = local_ranks(settings["gpus_per_node"])
    return worker_on_ranks(job, "classify", device, ranks, "lower the score's `max_length`")
