"""Reading a dataset: a selection of documents over token shards, all memory-mapped.

Each split is one stream of tokens, source after source. Its spans say where each stretch of the stream lies in the
shards; they are searched on disk, so opening a dataset takes no memory that grows with its tokens.
"""

import bisect
import os
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.data.arrays import map_array
from tokenonce.store import Store
from tokenonce.store.files import read_json
from tokenonce.store.records import SPLITS, DatasetRecord, HasFiles, SplitName, StoredFile

# A shard's index has a row for each document: where its tokens end, the XXH3-128 of its text (high and low half),
# the length of its text, and its number in the piece.
INDEX_ROW = np.dtype([("end", "<u8"), ("hash", "<u8"), ("hash_low", "<u8"), ("bytes", "<u4"), ("position", "<u4")])
# Where a span ends in its split's stream, and where it starts in which shard.
SPAN_ROW = np.dtype([("end", "<u8"), ("shard", "<u8"), ("start", "<u8")])
OPEN_FILES = 128  # each map holds a file descriptor


class Fate(IntEnum):
    """What became of a document."""

    TRAIN = 0
    VALIDATION = 1
    DIVIDED = 2  # its source's only document: tokens before the source's `divide_at` train, the others validate
    DUPLICATE = 3
    CONTAMINATED = 4


class Dataset:
    def __init__(self, store: Store, record: DatasetRecord, order: Sequence[int] | None = None) -> None:
        """`order` lists the shards as the user's files have them. The record's own order depends on content alone."""
        self.store, self.record = store, record
        self.sources = record["sources"]
        self.shards = record["shards"]
        self.order = range(len(self.shards)) if order is None else order
        self._map = lru_cache(OPEN_FILES)(self._map_file)

    def documents(self, split: str | None = None) -> Iterator[np.ndarray]:
        """The ids of every kept document, or of those in the split "train" or "validation"."""
        for shard in self.order:
            tokens = self.tokens(shard)
            _, starts, ends = self.bounds(shard, split)
            for start, end in zip(starts, ends, strict=True):
                yield tokens[start:end].copy()  # a view would hold its shard's file open

    def bounds(self, shard: int, split: str | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The index rows, first tokens and ends of a shard's documents in a split."""
        divide_at = self.sources[self.shards[shard]["source"]]["divide_at"]
        return split_bounds(self.index(shard), self.fates(shard), divide_at, split)

    def extent(self, split: SplitName, source: int | None = None) -> range:
        """The positions of one source, or of all, in a split's stream."""
        sizes = [facts[split]["tokens"] for facts in self.sources]
        return range(sum(sizes)) if source is None else range(sum(sizes[:source]), sum(sizes[: source + 1]))

    def read(self, split: SplitName, start: int, count: int) -> np.ndarray:
        """`count` tokens of a split's stream, as int64."""
        spans = self._map_of(self.record, split)
        out = np.empty(count, np.int64)
        number = bisect.bisect_right(spans["end"], start)  # np.searchsorted would copy the column
        span_start = int(spans["end"][number - 1]) if number else 0
        filled = 0
        while filled < count:
            span_end, shard, offset = spans[number].item()
            take = min(span_end - start - filled, count - filled)
            offset += start + filled - span_start
            out[filled : filled + take] = self.tokens(shard)[offset : offset + take]
            filled, number, span_start = filled + take, number + 1, span_end
        return out

    def tokens(self, shard: int) -> np.ndarray:
        return self._map_of(self.shards[shard], "tokens")

    def index(self, shard: int) -> np.ndarray:
        return self._map_of(self.shards[shard], "index")

    def fates(self, shard: int) -> np.ndarray:
        first = self.shards[shard]["first_document"]
        return self._map_of(self.record, "fates")[first : first + self.shards[shard]["documents"]]

    def _map_of(self, owner: HasFiles, name: str) -> np.ndarray:
        file = owner["files"][name]
        return self._map(file["path"], file["sha256"], file["size"])

    def _map_file(self, path: str, sha256: str, size: int) -> np.ndarray:
        file: StoredFile = {"path": path, "sha256": sha256, "size": size}
        if not self.store.holds(file):
            raise UserError(f"{self.store.path(file)} is missing or truncated. Run snakemake again to repair it.")
        return map_array(self.store.path(file))


def split_bounds(
    index: np.ndarray, fates: np.ndarray, divide_at: int | None, split: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if split not in (None, *SPLITS):
        raise ValueError(f"split must be 'train', 'validation' or None, not {split!r}")
    ends = index["end"].astype(np.int64)
    starts = np.concatenate([[0], ends])[:-1]
    divided = fates == Fate.DIVIDED
    if split and divide_at:
        (ends if split == "train" else starts)[divided] = starts[divided] + divide_at
    rows = np.flatnonzero(divided | (fates == Fate[split.upper()] if split else fates <= Fate.VALIDATION))
    return rows, starts[rows], ends[rows]


def stored_dataset(store: Store, key: str) -> Dataset:
    """The dataset that a job's item names."""
    record = store.record("dataset", key)
    if record is None:
        raise UserError(f"{store.record_path('dataset', key)} is gone. Run snakemake again to repair it.")
    return Dataset(store, record)


def open_manifest(path: str | os.PathLike[str]) -> Dataset:
    file = Path(path) / "manifest.json" if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise UserError(f"{file} does not exist. Run `snakemake prepare` first, or give a folder of results/datasets.")
    manifest = read_json(file)
    store = Store(file.resolve().parent / manifest["store"])
    record = store.finished("dataset", manifest["record"])
    if record is None:
        raise UserError(f"The store {store.root} lacks the dataset of {file}. Run `snakemake prepare` again.")
    return Dataset(store, record, [shard["number"] for shard in manifest["shards"]])
