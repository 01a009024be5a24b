"""A run's model in all but its weights, even before its tokenizer is trained or its files are fetched."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tokenonce.config.errors import UserError
from tokenonce.config.lineage import dataset_of, objective_of
from tokenonce.job.job import Job
from tokenonce.model.origin import Origin
from tokenonce.plan.data import folders
from tokenonce.plan.data.code import user_function
from tokenonce.plan.data.tokenizers import as_it_comes
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs import models
from tokenonce.plan.steps import Subject
from tokenonce.stages.download.worker import open_worker
from tokenonce.store import Store
from tokenonce.store.ledger import Ledger
from tokenonce.store.records import TokenizerFacts

R = TypeVar("R")


@dataclass(frozen=True)
class Origins:
    """The few small files that the project's store lacks go to `scratch`, so that an estimate pins no revision."""

    plan: Planner
    scratch: Path

    def of(self, name: str) -> tuple[Store, Origin]:
        with suppress(UserError):  # such as a corpus that is not there yet
            if origin := models.design(self.plan, name):
                return self.plan.store, origin
        return Store(self.scratch / "store"), self._sketch(name)

    def _sketch(self, name: str) -> Origin:
        runs, subject = self.plan.config.runs, Subject("run", name)
        spec, training, objective = runs[name].model, runs[name].train, objective_of(runs, name)
        if spec.parents:
            parent = self._sketch(spec.parents[0])
            return {**parent, "objective": objective, "config": parent["config"] | spec.config}
        if pretrained := spec.pretrained:
            stored = self._fetched(lambda plan: folders.pretrained(plan, subject, pretrained, spec.revision, "config"))
            return {"objective": objective, "config": spec.config, "weights": stored["files"], "tokenizer": _of_size(0)}
        facts = _of_size(0 if "vocab_size" in spec.config else self._vocabulary_size(name))
        length = training.sequence_length if training else None
        new: Origin = {"objective": objective, "config": spec.config, "length": length, "tokenizer": facts}
        if spec.type:
            return {**new, "type": spec.type}
        entry = str(spec.factory)
        factory = self._fetched(lambda plan: user_function(plan, subject, "factory", entry, spec.args, spec.files))
        return {**new, "factory": factory}

    def _vocabulary_size(self, name: str) -> int:
        config = self.plan.config
        named = config.datasets[str(dataset_of(config.runs, name))].tokenizer
        if training := config.tokenizers[named].train:
            return training.vocab_size
        return (as_it_comes(self.plan, named) or self._fetched(lambda plan: as_it_comes(plan, named)))["vocab_size"]

    def _fetched(self, ask: Callable[[Planner], R | None]) -> R:
        """What a planner answers once the downloads that it asks for are done."""
        if found := ask(plan := self._planner()):
            return found
        for step, work in plan.work.items():
            items = list(work.items.values())
            job = Job(self.scratch / "job.json", str(step.subject), plan.store, plan.ledger, {}, items, False, 1)
            try:
                for item in items:
                    open_worker(job)(item)
            except UserError as error:
                raise UserError(f"{step.subject}: {error}") from None
        if found := ask(self._planner()):
            return found
        raise UserError("the files of a model or a tokenizer changed while they were read. Try again.")

    def _planner(self) -> Planner:
        store, ledger = Store(self.scratch / "store"), Ledger(self.scratch / "ledger")
        return Planner(self.plan.config, self.plan.cluster, store, ledger)


def _of_size(size: int) -> TokenizerFacts:
    """Nothing else of a tokenizer changes what a model costs."""
    return {
        "vocabulary": "",
        "vocab_size": size,
        "eos_id": 2,
        "start_id": None,
        "bos_id": 0,
        "pad_id": 1,
        "mask_id": 3,
        "special_ids": [],
        "files": {},
    }
