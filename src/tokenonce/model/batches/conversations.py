"""Sequences of whole conversations, and how they stand beside those of plain text."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from tokenonce.data.dataset import Dataset, Span
from tokenonce.model.batches.packs import WINDOW, PackRule, Packs
from tokenonce.model.batches.rows import Pack
from tokenonce.model.batches.sequences import PackedSequences
from tokenonce.store.records import StretchTable


@dataclass(frozen=True)
class TabledSequences:
    """One source's part of a table of packs. Its methods are those that `sequences` describes."""

    dataset: Dataset
    table: Packs
    numbers: range  # in the table
    tokens: int
    length: int

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def mean_length(self) -> float:
        return self.tokens / max(len(self), 1)

    def read(self, number: int, epoch_key: int) -> Pack | np.ndarray:
        return read_pack(self.dataset, self.table[self.numbers[number]])

    def spans(self, number: int, epoch_key: int) -> list[Span]:
        rows = self.table[self.numbers[number]][["shard", "start", "size"]].tolist()
        return [Span(shard, start, start + min(size, self.length)) for shard, start, size in rows]

    def holding(self, span: Span, epoch_keys: Sequence[int]) -> list[Sequence[int]]:
        first, end = (
            bisect.bisect_left(self.table.rows["sequence"], at) for at in (self.numbers.start, self.numbers.stop)
        )
        found: set[int] = set()
        for start in range(first, end, WINDOW):
            rows = self.table.rows[start : min(start + WINDOW, end)]
            rows = rows[(rows["shard"] == span.shard) & (rows["start"] < span.end)]
            found.update(rows["sequence"][rows["start"] + np.minimum(rows["size"], self.length) > span.start].tolist())
        return [sorted(number - self.numbers.start for number in found)] * len(epoch_keys)


@dataclass(frozen=True)
class JoinedSequences:
    """Those of all sources, one after another, to be shuffled as one."""

    dataset: Dataset
    parts: list[PackedSequences | TabledSequences]

    def __len__(self) -> int:
        return self._firsts[-1]

    @property
    def tokens(self) -> int:
        return sum(part.tokens for part in self.parts)

    @property
    def mean_length(self) -> float:
        return sum(len(part) * part.mean_length for part in self.parts) / max(len(self), 1)

    def read(self, number: int, epoch_key: int) -> Pack | np.ndarray:
        part = bisect.bisect_right(self._firsts, number) - 1
        return self.parts[part].read(number - self._firsts[part], epoch_key)

    def spans(self, number: int, epoch_key: int) -> list[Span]:
        part = bisect.bisect_right(self._firsts, number) - 1
        return self.parts[part].spans(number - self._firsts[part], epoch_key)

    def holding(self, span: Span, epoch_keys: Sequence[int]) -> list[Sequence[int]]:
        part = self.dataset.shards[span.shard]["source"]
        return [[self._firsts[part] + at for at in numbers] for numbers in self.parts[part].holding(span, epoch_keys)]

    @cached_property
    def _firsts(self) -> list[int]:
        return [0, *accumulate(map(len, self.parts))]


def sequences_by_source(
    dataset: Dataset, rule: PackRule, stored: StretchTable | None
) -> list[PackedSequences | TabledSequences]:
    table = Packs(dataset, rule, stored)
    return [
        TabledSequences(dataset, table, range(*bounds), table.counts[source]["tokens"], rule.length)
        if dataset.has_conversations(source) or not rule.packs
        else PackedSequences(dataset, dataset.extent("train", source), rule.length)
        for source, bounds in enumerate(pairwise([0, *table.ends]))
    ]


def read_pack(dataset: Dataset, rows: np.ndarray) -> Pack | np.ndarray:
    """The examples of one sequence, or its stretch of plain text."""
    spans = [Span(shard, start, start + size) for shard, start, size in rows[["shard", "start", "size"]].tolist()]
    ids = np.concatenate([dataset.ids(*span) for span in spans], dtype=np.int64)
    if "chat" not in dataset.shards[spans[0].shard]:
        return ids
    mask = np.concatenate([dataset.mask(*span) for span in spans])
    return Pack(ids, mask, rows["size"].astype(np.int64), rows[["shard", "example"]].tolist())
