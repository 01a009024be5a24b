"""The `measure_context` job: how many tokens a model takes, found on a CPU so that tasks are checked against it."""

from tokenonce.config.base import Json
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.model.build import configure, context_length, skeleton
from tokenonce.model.scorer import DEFAULT_CONTEXT, load_scorer


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    origin = item["model"]
    if "factory" in origin:
        context = load_scorer(job.store, origin).context()
    else:
        model = skeleton(configure(job.store, origin), origin["objective"])
        context = context_length(model) or origin.get("length") or DEFAULT_CONTEXT
    job.store.commit("context", item["key"], {}, context=context)
