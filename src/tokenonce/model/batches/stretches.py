"""The table of sequences under `packing: documents`. Its rows are in the order of their shards and starts."""

import bisect
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import accumulate

import numpy as np

from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.dataset import Dataset
from tokenonce.store.records import SplitName, StretchTable

# A sequence within one document. Its `size` counts the next token too, where the document goes on.
STRETCH_ROW = np.dtype([("start", "<u8"), ("shard", "<u4"), ("size", "<u4")])
KEPT_TABLES = 32


class StoredStretches:
    """The training stretches, from the file that the gate has stored."""

    def __init__(self, dataset: Dataset, table: StretchTable) -> None:
        self._arrays, self._file, self.ends = dataset.arrays, table["file"], table["ends"]
        self._arrays.map(self._file, STRETCH_ROW)  # so that looking up a row costs no call

    def __getitem__(self, row: int) -> np.void:
        stretch: np.void = self._arrays.rows(self._file, STRETCH_ROW, row, row + 1)[0]
        return stretch


class DerivedStretches:
    """The same rows from the shards' indexes, for those who have no gate and write nothing to the store."""

    def __init__(self, dataset: Dataset, length: int) -> None:
        self._table = lru_cache(KEPT_TABLES)(partial(_shard_table, dataset, "train", length))
        sizes = [len(self._table(shard)) for shard in range(len(dataset.shards))]
        self._firsts, of_source = [0, *accumulate(sizes)], [0] * len(dataset.sources)
        for about, size in zip(dataset.shards, sizes, strict=True):
            of_source[about["source"]] += size
        self.ends = list(accumulate(of_source))

    def __getitem__(self, row: int) -> np.void:
        shard = bisect.bisect_right(self._firsts, row) - 1
        stretch: np.void = self._table(shard)[row - self._firsts[shard]]
        return stretch


Stretches = StoredStretches | DerivedStretches


def read_stretch(dataset: Dataset, stretch: np.void) -> np.ndarray:
    start, shard, size = stretch.item()
    return dataset.ids(shard, start, start + size).astype(np.int64)


def stretch_tables(dataset: Dataset, split: SplitName, source: int, length: int) -> Iterator[np.ndarray]:
    """A source's documents as STRETCH_ROWs, a shard at a time. One longer than `length` takes several."""
    for shard in dataset.shards_of(source):
        yield _shard_table(dataset, split, length, shard)


def write_stretches(dataset: Dataset, length: int) -> StretchTable:
    """Store the table of all training stretches."""
    ends = []
    with ArrayWriter(dataset.store, STRETCH_ROW) as out:
        for source in range(len(dataset.sources)):
            for table in stretch_tables(dataset, "train", source, length):
                out.append(table)
            ends.append(out.length)
        return {"file": out.keep(), "ends": ends}


def _shard_table(dataset: Dataset, split: SplitName, length: int, shard: int) -> np.ndarray:
    _, starts, ends = dataset.bounds(shard, split)
    counts = -((starts - ends) // length)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    first = np.repeat(starts, counts) + within * length
    table = np.empty(len(first), STRETCH_ROW)
    table["start"], table["shard"] = first, shard
    table["size"] = np.minimum(np.repeat(ends, counts) - first, length + 1)
    return table
