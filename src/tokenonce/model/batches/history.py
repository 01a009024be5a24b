"""A run's order of data, both ways: from a step to its tokens, and from some tokens to their steps.

Nothing is logged for this, and no step is replayed. It holds for steps that are yet to be taken, too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tokenonce.config.training import Training
from tokenonce.data.dataset import Dataset, Span
from tokenonce.model.batches.mixture import Turn, open_mixture, places_after
from tokenonce.model.batches.order import batch_of, drawn_after
from tokenonce.model.batches.run_order import RunOrder
from tokenonce.store import Store
from tokenonce.store.damage import lost_record


class Excerpt(NamedTuple):
    """What one sequence holds of one document."""

    sequence: int  # its number in the batch, over all ranks
    span: Span
    row: int  # of the document, in its shard's index
    document: Span


class History:
    def __init__(self, store: Store, order: RunOrder) -> None:
        if not (record := store.record("dataset", order["dataset"])):
            raise lost_record(store, "dataset", order["dataset"])
        self.dataset, self.training = Dataset(store, record), Training.restore(order["train"])
        self.mixture = open_mixture(self.dataset, order["weights"], self.training, order["stretches"], "pairs" in order)
        self._known_counts: dict[int, list[int]] = {}
        self._earlier_steps = self._skipped = 0  # of the runs that it continues; and their turns in the same order
        if continues := order["continues"]:
            parent = History(store, continues["parent"])
            step = continues["step"] or parent.mixture.steps
            self._earlier_steps, places = parent._earlier_steps + step, parent.mixture.places
            if continues["parts"] is None:
                self._skipped = sum(parent._drawn(step))
            else:
                places = places_after(places, parent._drawn(step), continues["parts"], self._earlier_steps)
            self.mixture = replace(self.mixture, places=places)

    def excerpts(self, step: int) -> Iterator[Excerpt]:
        """A step's batch, sequence after sequence. Steps count from 1."""
        turns, _ = next(self.mixture.turns(self._drawn(step - 1)))
        for sequence, turn in enumerate(turns):
            for shard, start, end in self.mixture.spans(turn):
                while start < end:
                    row, document = self.dataset.document_at(shard, start)
                    yield Excerpt(sequence, Span(shard, start, min(end, document.end)), row, document)
                    start = document.end

    def steps_with(self, spans: Iterable[Span], last: int) -> list[int]:
        """The steps up to `last` that give the model any of these tokens. Each span lies within one document."""
        mixture, turns = self.mixture, set[Turn]()
        among = list(map(range, self._drawn(0), self._drawn(last)))
        for span in spans:
            part = self.dataset.shards[span.shard]["source"] if len(mixture.parts) > 1 else 0
            turns.update(mixture.turns_with(span, part, among[part]))
        return sorted({1 + batch_of(mixture.shares, turn, self._skipped, self.training.batch_size) for turn in turns})

    def _drawn(self, steps: int) -> list[int]:
        if steps not in self._known_counts:
            total = self._skipped + steps * self.training.batch_size
            self._known_counts[steps] = drawn_after(self.mixture.shares, total)
        return self._known_counts[steps]
