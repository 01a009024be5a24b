"""Cutting a split into numbered sequences: packed along its stream of tokens, or stretches of single documents.

Each kind can `read` a sequence, with the token that follows it as the last target. It tells the `spans` in which the
sequence lies, without that token. And it tells which sequences are `holding` some tokens of a document, in each epoch.
"""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokenonce.data.dataset import Dataset, Span
from tokenonce.model.batches.stretches import Stretches, read_stretch


@dataclass(frozen=True)
class PackedSequences:
    """Sequences of `length` tokens along part of the training stream."""

    dataset: Dataset
    extent: range
    length: int

    def __len__(self) -> int:
        return len(self.extent) // self.length

    @property
    def tokens(self) -> int:
        return len(self.extent)

    @property
    def mean_length(self) -> float:
        return self.length

    def read(self, number: int, epoch_key: int) -> np.ndarray:
        start = self._start(number, epoch_key)
        return self.dataset.read("train", start, min(self.length + 1, self.extent.stop - start))

    def spans(self, number: int, epoch_key: int) -> list[Span]:
        start = self._start(number, epoch_key)
        return list(self.dataset.spans("train", start, start + self.length))

    def holding(self, span: Span, epoch_keys: Sequence[int]) -> list[range]:
        if not (within := self.dataset.positions("train", span)):
            return [range(0)] * len(epoch_keys)
        bounds = ((within.start - first, within[-1] - first) for first in (self._start(0, key) for key in epoch_keys))
        return [range(max(low // self.length, 0), min(high // self.length + 1, len(self))) for low, high in bounds]

    def _start(self, number: int, epoch_key: int) -> int:
        # What is too short for a sequence falls differently in each epoch, so that no token is always left out.
        return self.extent.start + number * self.length + epoch_key % (self.tokens % self.length + 1)


@dataclass(frozen=True)
class DocumentSequences:
    """Sequences of at most `length` tokens that each lie within one document."""

    dataset: Dataset
    table: Stretches
    rows: range  # of the table
    tokens: int
    length: int

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def mean_length(self) -> float:
        return self.tokens / max(len(self), 1)

    def read(self, number: int, epoch_key: int) -> np.ndarray:
        return read_stretch(self.dataset, self.table[self.rows[number]])

    def spans(self, number: int, epoch_key: int) -> list[Span]:
        return [self._span(self.rows[number])]

    def holding(self, span: Span, epoch_keys: Sequence[int]) -> list[range]:
        first = bisect.bisect_right(self.rows, (span.shard, span.start), key=lambda row: self._span(row)[::2])
        stop = bisect.bisect_left(self.rows, (span.shard, span.end), first, key=lambda row: self._span(row)[:2])
        return [range(first, stop)] * len(epoch_keys)

    def _span(self, row: int) -> Span:
        start, shard, size = self.table[row].item()
        return Span(shard, start, start + min(size, self.length))


def training_sequences(
    dataset: Dataset, length: int, by_source: bool, table: Stretches | None
) -> list[PackedSequences | DocumentSequences]:
    """The sequences of each source, or of all as one. With a `table`, they keep within documents."""
    sources: Sequence[int | None] = range(len(dataset.sources)) if by_source else [None]
    extents = [dataset.extent("train", source) for source in sources]
    if table is None:
        return [PackedSequences(dataset, extent, length) for extent in extents]
    parts = [range(*bounds) for bounds in pairwise([0, *(table.ends if by_source else table.ends[-1:])])]
    return [
        DocumentSequences(dataset, table, rows, len(extent), length)
        for rows, extent in zip(parts, extents, strict=True)
    ]
