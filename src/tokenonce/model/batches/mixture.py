"""What a run trains on: which sequence comes when, how many steps that makes, and how often each source repeats."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tokenonce.config.training import Training
from tokenonce.data.dataset import Dataset, Span
from tokenonce.model.batches.conversations import JoinedSequences, TabledSequences, sequences_by_source
from tokenonce.model.batches.order import derive, interleave, shuffled, unshuffled
from tokenonce.model.batches.packs import pack_rule, write_packs
from tokenonce.model.batches.rows import Pack
from tokenonce.model.batches.sequences import DocumentSequences, PackedSequences, training_sequences
from tokenonce.model.batches.stretches import DerivedStretches, StoredStretches, Stretches, write_stretches
from tokenonce.store.records import StretchTable

Sequences = PackedSequences | DocumentSequences | TabledSequences | JoinedSequences
Turn = tuple[int, int]  # a part of the mixture, and how many sequences it gave before
Place = tuple[int | str, int]  # what seeds a part's order, and how much of that earlier runs have taken


@dataclass(frozen=True)
class Mixture:
    parts: Sequence[Sequences]  # one for each source; in natural proportions, one for all
    weights: Sequence[float]  # shares of the tokens
    training: Training
    places: Sequence[Place] | None = None  # of each part, for a run that continues another mixture

    @cached_property
    def shares(self) -> list[float]:
        """Shares of the sequences. A source of short documents needs more of them for its share of tokens."""
        rates = [weight and weight / part.mean_length for part, weight in zip(self.parts, self.weights, strict=True)]
        return [rate / sum(rates) for rate in rates]

    @property
    def sequences(self) -> int:
        return sum(len(part) for part, weight in zip(self.parts, self.weights, strict=True) if weight)

    @property
    def tokens_per_step(self) -> float:
        mean = sum(share * part.mean_length for part, share in zip(self.parts, self.shares, strict=True))
        return round(self.training.batch_size * mean, 6)

    @property
    def steps(self) -> int:
        if self.training.tokens:
            return math.ceil(self.training.tokens / self.tokens_per_step)
        if self.training.epochs:
            return max(1, int(round(self.training.epochs * self.sequences, 6) / self.training.batch_size))
        return self.training.steps or 0

    @property
    def repeats(self) -> list[float]:
        """How many passes training makes over each part."""
        drawn = self.steps * self.training.batch_size
        return [share and drawn * share / len(part) for part, share in zip(self.parts, self.shares, strict=True)]

    def turns(self, drawn: Sequence[int]) -> Iterator[tuple[list[Turn], list[int]]]:
        """Each step's turns over all ranks, from where the parts have given `drawn`; and what they have then given."""
        counts, turns = list(drawn), interleave(self.shares, drawn)
        while True:
            batch = list(itertools.islice(turns, self.training.batch_size))
            for part, before in batch:
                counts[part] = before + 1
            yield batch, counts.copy()

    def read(self, turn: Turn) -> np.ndarray | Pack:
        return self.parts[turn[0]].read(*self._sequence(turn))

    def spans(self, turn: Turn) -> list[Span]:
        """Where the tokens lie that a turn gives the model."""
        return self.parts[turn[0]].spans(*self._sequence(turn))

    def turns_with(self, span: Span, part: int, among: range) -> Iterator[Turn]:
        """Those of a part's turns that give the model any of these tokens, which are of one document."""
        count, (order, taken) = len(self.parts[part]), self._place(part)
        epochs = range((taken + among.start) // count, (taken + among.stop - 1) // count + 1) if among else range(0)
        keys = [self._key(order, epoch) for epoch in epochs]
        for epoch, key, numbers in zip(epochs, keys, self.parts[part].holding(span, keys), strict=True):
            befores = (epoch * count + unshuffled(number, count, key) - taken for number in numbers)
            yield from ((part, before) for before in befores if before in among)

    def _sequence(self, turn: Turn) -> tuple[int, int]:
        """Its number, and its epoch's key. Each pass over a part takes every sequence once, in an order of its own."""
        count, (order, taken) = len(self.parts[turn[0]]), self._place(turn[0])
        epoch, number = divmod(taken + turn[1], count)
        key = self._key(order, epoch)
        return shuffled(number, count, key), key

    def _place(self, part: int) -> Place:
        return self.places[part] if self.places else (part, 0)

    def _key(self, order: int | str, epoch: int) -> int:
        return derive("order", self.training.seed, order, epoch)


def places_after(
    places: Sequence[Place] | None, drawn: Sequence[int], parts: Sequence[int | None], steps: int
) -> list[Place]:
    """For a mixture that continues one which has come so far in `steps`. `parts` has the other's number for each.

    A part that the other lacks gets an order of its own.
    """
    theirs = places or [(number, 0) for number in range(len(drawn))]
    return [
        (f"{steps}/{number}", 0) if part is None else (theirs[part][0], theirs[part][1] + drawn[part])
        for number, part in enumerate(parts)
    ]


def write_table(dataset: Dataset, training: Training, pairs: bool) -> StretchTable | None:
    """Store the table of the training sequences, if they need one."""
    if dataset.has_conversations():
        return write_packs(dataset, pack_rule(training.sequence_length, training.packing, training.loss_on, pairs))
    return write_stretches(dataset, training.sequence_length) if training.packing == "documents" else None


def open_mixture(
    dataset: Dataset,
    weights: list[float] | None,
    training: Training,
    stretches: StretchTable | None,
    pairs: bool = False,
) -> Mixture:
    """`stretches` is what `write_table` gave. Without it, every index is read. With `pairs`, a turn is a pair."""
    length = training.sequence_length
    if dataset.has_conversations():
        rule = pack_rule(length, training.packing, training.loss_on, pairs)
        by_source = sequences_by_source(dataset, rule, stretches)
        return Mixture(by_source if weights else [JoinedSequences(dataset, by_source)], weights or [1.0], training)
    table: Stretches | None = None
    if training.packing == "documents":
        table = StoredStretches(dataset, stretches) if stretches else DerivedStretches(dataset, length)
    parts = training_sequences(dataset, length, weights is not None, table)
    return Mixture(parts, weights or [1.0], training)
