"""The job `build_model`: weights that take no training. They are the mean of some models, or of one as it is built."""

from functools import partial

import torch

from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.model.build import build
from tokenonce.model.origin import Origin, objective_in
from tokenonce.model.save import keep_weights
from tokenonce.model.scorer import Scorer


class Item(JobItem):
    origins: list[Origin]


def open_worker(job: Job) -> Worker:
    return partial(_build_mean, job)


@torch.no_grad()
def _build_mean(job: Job, item: Item) -> None:
    first, *others = item["origins"]
    model = build(job.store, first)
    state = model.state_dict()
    # Tied weights have several names, and must be summed once. Whole numbers, such as counters, are the first model's.
    summed = {tensor.data_ptr(): name for name, tensor in state.items() if tensor.is_floating_point()}.values()
    for origin in others:
        other = build(job.store, origin).state_dict()
        for name in summed:
            state[name] += other[name]
        del other  # two models in memory, however many are averaged
    for name in summed:
        state[name] /= len(item["origins"])
    files = keep_weights(job.store, Scorer(model, objective_in(first), "factory" in first), state)
    job.store.commit("run", item["key"], files, parameters=sum(weight.numel() for weight in model.parameters()))
