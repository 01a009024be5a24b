"""The `measure_context` job: how many tokens a model takes, found on a CPU so that tasks are checked against it."""

from functools import partial

from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.model.build import configure, context_length, skeleton
from tokenonce.model.origin import Origin, objective_in
from tokenonce.model.scorer import DEFAULT_CONTEXT, load_scorer


class Item(JobItem):
    model: Origin


def open_worker(job: Job) -> Worker:
    return partial(_measure, job)


def _measure(job: Job, item: Item) -> None:
    origin = item["model"]
    if "factory" in origin:
        context = load_scorer(job.store, origin).context()
    else:
        model = skeleton(configure(job.store, origin), objective_in(origin))
        context = context_length(model) or origin.get("length") or DEFAULT_CONTEXT
    job.store.commit("context", item["key"], {}, context=context)
