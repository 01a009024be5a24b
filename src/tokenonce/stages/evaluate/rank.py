"""One rank's part in an `evaluate` job. Rank 0 decides which items to skip, and stores the scores."""

import time
from contextlib import ExitStack
from functools import cached_property

from tokenonce.job.job import Job
from tokenonce.job.savepoint import Savepoint
from tokenonce.job.stages import Worker
from tokenonce.model.device import device_name, explaining_memory
from tokenonce.model.ranks import JOINING_SECONDS, joined
from tokenonce.stages.evaluate.items import Item
from tokenonce.stages.evaluate.model import Model, load_model
from tokenonce.stages.evaluate.tasks import score_task
from tokenonce.stages.evaluate.validation import score_validation
from tokenonce.store.records import Files

LESS_MEMORY = (
    "Set `model` or `memory_per_gpu` under `gpu` in the cluster file, so that a model that needs it is divided among "
    "the GPUs of its run's `resources`, and give the run enough of them."
)


def open_rank(job: Job) -> Worker:
    return Rank(job).score


class Rank:
    def __init__(self, job: Job) -> None:
        self._job, self._stack = job, ExitStack()
        with job.progress.pausing("joining", usual=JOINING_SECONDS):
            self._ranks = self._stack.enter_context(joined())
        self._began = time.monotonic()

    def score(self, item: Item) -> None:
        job, ranks = self._job, self._ranks
        if not ranks.any(ranks.leads and job.may_skip("score", item["key"])):
            shorter = "" if item["type"] == "validation" else f"Lower `max_length` for the task '{item['name']}'. "
            with explaining_memory(LESS_MEMORY):
                model = self._model
            with explaining_memory(shorter + LESS_MEMORY):
                self._score(item, model)
        if item is job.items[-1]:
            self._stack.close()

    @cached_property
    def _model(self) -> Model:
        with self._job.progress.pausing("loading the model"):
            return load_model(self._job.store, self._job.settings, self._ranks)

    def _score(self, item: Item, model: Model) -> None:
        job, ranks = self._job, self._ranks
        if item["type"] == "validation":
            files, facts = Files(), score_validation(job, item, model)
        else:
            files, facts = score_task(job, item, model)
        if ranks.leads:
            # The devices were taken while the model loaded, so the first item's time includes that.
            seconds = round(time.monotonic() - self._began, 2)
            how = {"device": device_name(ranks.device), "precision": model.precision, "ranks": ranks.count}
            job.store.commit("score", item["key"], files, **facts, **how, seconds=seconds, checked=True)
            Savepoint[object](job, item["key"]).clear()
            self._began = time.monotonic()
