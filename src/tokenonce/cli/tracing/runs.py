"""The runs that a trace looks at, and where their documents came from."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NotRequired, TypedDict

from tokenonce.config.errors import UserError
from tokenonce.config.lineage import dataset_of
from tokenonce.data.dataset import Span
from tokenonce.data.lines import lines_file, locate
from tokenonce.data.tokenizers.encode import Encoder
from tokenonce.model.batches.history import History
from tokenonce.plan.data.datasets import Prepared
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs import models, sharing
from tokenonce.plan.runs.gate import data_of
from tokenonce.plan.runs.orders import run_order
from tokenonce.plan.runs.weights import course, final_model, training_key


class Place(TypedDict):
    source: str
    file: str
    member: NotRequired[str]  # of an archive
    line: int | None  # None if the store has lost that


@dataclass
class Traced:
    name: str
    history: History
    data: Prepared
    last: int  # of its steps that count

    def place(self, shard: int, row: int) -> Place:
        dataset, piece = self.history.dataset, self.data.shards[shard].piece
        assert piece.file.cut
        source, position = (
            self.data.sources[dataset.shards[shard]["source"]],
            int(dataset.index(shard)["position"][row]),
        )
        place: Place = {"source": source.name, "file": piece.file.name, "line": None}
        if (lines := piece.file.cut["files"].get(lines_file(piece.number))) and not dataset.store.holds(lines):
            return place
        member, place["line"] = locate(dataset.store, piece.file.cut, piece.number, position)
        return {**place, "member": member} if member else place

    def text(self, span: Span, document: Span) -> str:
        dataset = self.history.dataset
        return self._encoder.excerpt(dataset.ids(*span), *dataset.added_ends(span, document))

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.history.dataset.store, self.data.tokenizer)


def traced_run(plan: Planner, name: str, last: int | None = None) -> Traced:
    order, data = run_order(plan, name), data_of(plan, name)
    if not (order and data):
        dataset = f"the dataset '{dataset_of(plan.config.runs, name)}'" if not data else "a parent's dataset"
        raise UserError(
            f"run '{name}': {dataset} is not prepared, or its files have changed since. Run `snakemake prepare`."
        )
    history = History(plan.store, order)
    mixture = history.mixture
    if any(weight and not len(part) for part, weight in zip(mixture.parts, mixture.weights, strict=True)):
        raise UserError(
            f"run '{name}' cannot be trained, since a source has too little text for one sequence. Add text."
        )
    return Traced(name, history, data, min(last or mixture.steps, mixture.steps))


def lineage(plan: Planner, name: str) -> list[Traced]:
    """The run if it trains, and then each run that has trained the weights which it starts from."""
    runs, waiting, lasts = plan.config.runs, [name], dict[str, int | None]({name: None})
    while waiting:
        model = runs[waiting.pop(0)].model
        for parent in model.parents:
            if parent not in lasts:
                waiting.append(parent)
            ends = [max(model.step, default=None), lasts.get(parent, 0)]
            lasts[parent] = None if None in ends else max(filter(None, ends))
    return [traced_run(plan, run, last) for run, last in lasts.items() if runs[run].train]


def unfinished_note(plan: Planner, run: Traced) -> str | None:
    """The order is that of the config as it is now, whatever has been trained."""
    if final_model(plan, run.name) or (taken := _steps_taken(plan, run.name)) >= run.last:
        return None
    if not taken:
        return f"run '{run.name}' has logged no step with this config and data. These are the steps that it would take."
    return (
        f"run '{run.name}' is not finished: it has reached at least step {taken:,} of {run.history.mixture.steps:,}. "
        "Later steps are those that it would take."
    )


def _steps_taken(plan: Planner, name: str) -> int:
    own, key = course(plan, name), training_key(plan, name)
    taken = max([sharing.checkpointed(plan, name), *(own.stored_states(plan.store) if own else ())])
    # Steps that several runs share are taken in the folder of the state that they lead to.
    shared = [own.state_key(step) for step in sharing.forks(plan, name, own, 0) or ()] if own else []
    for folder in filter(None, (key, *shared)):
        with suppress(OSError, ValueError), (plan.store.root / "runs" / folder / models.LOG).open("rb") as log:
            for line in log:  # its last may be half written
                taken = max(taken, json.loads(line)["step"])
    return taken
