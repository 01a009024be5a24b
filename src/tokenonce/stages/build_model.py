"""The job `build_model`: weights that take no training. They are the mean of some models, or of one as it is built."""

import functools

import torch
from torch import Tensor, nn

from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.model.origin import Origin, objective_in
from tokenonce.model.outline import Outline, outline
from tokenonce.model.ranks import Ranks
from tokenonce.model.save import keep_weights
from tokenonce.model.scorer import Scorer
from tokenonce.model.stops import add_stops, stops_of
from tokenonce.store.damage import checking


class Item(JobItem):
    origins: list[Origin]


def open_worker(job: Job) -> Worker:
    return functools.partial(_build_mean, job)


@torch.no_grad()
def _build_mean(job: Job, item: Item) -> None:
    origins = item["origins"]
    with checking(job.store, [file for origin in origins for file in origin.get("weights", {}).values()]):
        outlines = [outline(job.store, origin) for origin in origins]
        model, state = _mean(outlines)
        add_stops(model, [stop for each in outlines for stop in stops_of(each.model)])
        scorer = Scorer(model, objective_in(origins[0]), "factory" in origins[0])
        files = keep_weights(job.store, scorer, state, Ranks(0, 1, torch.device("cpu")))
    job.store.commit("run", item["key"], files, parameters=sum(weight.numel() for weight in model.parameters()))


def _mean(outlines: list[Outline]) -> tuple[nn.Module, dict[str, Tensor]]:
    """The first model, and the mean of all states. Its values are computed as they are written."""
    first, *others = (each.state() for each in outlines)
    for name, tensor in first.items():
        if tensor.is_floating_point():  # whole numbers, such as counters, are the first model's
            first[name] = functools.reduce(torch.add, (other[name] for other in others), tensor) / len(outlines)
    return outlines[0].model, first
