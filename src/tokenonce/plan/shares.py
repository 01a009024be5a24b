"""Sharing out items among jobs. A Slurm job costs seconds and a place in the queue, so small items travel together."""

import heapq
import math

from tokenonce.job.stages import STAGES
from tokenonce.plan.steps import Work

ITEM_OVERHEAD_BYTES = 100_000  # the files that any item writes take about as long as this much text
LEAST_LOCAL_BYTES = 8 * 10**6
LEAST_SLURM_BYTES = 128 * 10**6
MOST_SLURM_BYTES = 2 * 10**9  # for each core: within an hour even for the slowest stage
PARALLEL_DOWNLOADS = 4


def job_count(work: Work, on_slurm: bool, slots: int, cores_per_job: int) -> int:
    """`slots` is how many jobs can run at once."""
    place = STAGES[work.step.rule].place
    size = sum(work.sizes.values()) + ITEM_OVERHEAD_BYTES * len(work.items)
    if place == "download":
        count = PARALLEL_DOWNLOADS
    elif place != "cpu":
        count = 1
    elif on_slurm:
        count = min(slots, size // (LEAST_SLURM_BYTES * cores_per_job))
        count = max(count, math.ceil(size / (MOST_SLURM_BYTES * cores_per_job)))
    else:
        count = min(slots, size // LEAST_LOCAL_BYTES)
    return max(1, min(count, len(work.items)))


def share_out(sizes: dict[str, int], count: int) -> list[list[str]]:
    """Keys in `count` shares of about equal size: each goes, largest first, to the lightest share so far."""
    shares: list[list[str]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for key in sorted(sizes, key=lambda key: -sizes[key]):
        load, number = loads[0]
        shares[number].append(key)
        heapq.heapreplace(loads, (load + sizes[key] + ITEM_OVERHEAD_BYTES, number))
    return shares
