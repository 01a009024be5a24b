"""Reading a dataset: a selection of documents over token shards.

Each split is one stream of tokens, source after source. Its spans say where each stretch of the stream lies in the
shards; they are searched on disk, so opening a dataset takes no memory that grows with its tokens.

Whole files are mapped, for those who look at a dataset. Models get their tokens through `arrays`, which in a job
checks all that it reads.
"""

import bisect
import os
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.data.array_reader import ArrayReader
from tokenonce.data.arrays import HEADER_BYTES, map_array
from tokenonce.store import Store
from tokenonce.store.checksums import Checksums, dataset_groups
from tokenonce.store.damage import lost_record, missing
from tokenonce.store.files import read_json
from tokenonce.store.records import SPLITS, DatasetRecord, HasFiles, SplitName, StoredFile

# A shard's index has a row for each document: where its tokens end, the XXH3-128 of its text (high and low half),
# the length of its text, and its number in the piece.
INDEX_ROW = np.dtype([("end", "<u8"), ("hash", "<u8"), ("hash_low", "<u8"), ("bytes", "<u4"), ("position", "<u4")])
# A conversation is one or more examples, end to end. Each has a row: where its tokens end, its document's row in the
# index, and how many of its tokens come before the first that is trained. If none is, that is all of them.
EXAMPLE_ROW = np.dtype([("end", "<u8"), ("row", "<u4"), ("prompt", "<u4")])
# Where a span ends in its split's stream, and where it starts in which shard.
SPAN_ROW = np.dtype([("end", "<u8"), ("shard", "<u8"), ("start", "<u8")])
MAPPED_FILES = 128  # each map holds a file descriptor
NEAR_TOKENS = 2**16  # spans that start within one such stretch of a shard are read together


class Fate(IntEnum):
    """What became of a document."""

    TRAIN = 0
    VALIDATION = 1
    DIVIDED = 2  # its source's only document: tokens before the source's `divide_at` train, the others validate
    DUPLICATE = 3
    CONTAMINATED = 4
    UNSELECTED = 5  # a score of it is outside the dataset's `where`
    UNSCORED = 6  # it lacks a score that `where` asks about
    REFUSED = 7  # a conversation that the chat template refuses


class Span(NamedTuple):
    """Consecutive tokens of one shard."""

    shard: int
    start: int
    end: int


class Examples(NamedTuple):
    """Some of a shard's, in their order."""

    numbers: np.ndarray  # in the shard
    starts: np.ndarray
    ends: np.ndarray
    prompts: np.ndarray


class Dataset:
    def __init__(
        self, store: Store, record: DatasetRecord, order: Sequence[int] | None = None, checked: bool = False
    ) -> None:
        """`order` lists the shards as the user's files have them. The record's own order depends on content alone."""
        self.store, self.record = store, record
        self.sources = record["sources"]
        self.shards = record["shards"]
        self.order = range(len(self.shards)) if order is None else order
        self.arrays = ArrayReader(store, Checksums(store, dataset_groups(record)) if checked else None)
        self._map = lru_cache(MAPPED_FILES)(self._map_file)

    def documents(self, split: str | None = None) -> Iterator[np.ndarray]:
        """The ids of every kept document, or of those in the split "train" or "validation".

        A conversation gives each of its examples.
        """
        for shard in self.order:
            tokens = self.tokens(shard)
            for start, end in zip(*self.items(shard, split), strict=True):
                yield tokens[start:end].copy()  # a view would hold its shard's file open

    def masks(self, split: str | None = None) -> Iterator[np.ndarray]:
        """For each array of `documents`, which of its tokens are trained on. In plain text, all are."""
        for shard in self.order:
            about = self.shards[shard]
            mask = self._map_of(about, "mask") if "chat" in about else np.broadcast_to(True, about["tokens"])
            for start, end in zip(*self.items(shard, split), strict=True):
                yield mask[start:end].copy()

    def items(self, shard: int, split: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The first tokens and the ends of a shard's examples in a split, or for plain text of its documents."""
        return (self.examples(shard, split) if "chat" in self.shards[shard] else self.bounds(shard, split))[1:3]

    def bounds(self, shard: int, split: str | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The index rows, first tokens and ends of a shard's documents in a split."""
        about = self.shards[shard]
        first, count = about["first_document"], about["documents"]
        index = self.arrays.rows(about["files"]["index"], INDEX_ROW, 0, count)
        fates = self.arrays.rows(self.record["files"]["fates"], np.dtype("u1"), first, first + count)
        return split_bounds(index, fates, self.sources[about["source"]]["divide_at"], split)

    def shards_of(self, source: int) -> list[int]:
        return [number for number, about in enumerate(self.shards) if about["source"] == source]

    def has_conversations(self, source: int | None = None) -> bool:
        """In one source, or in any."""
        return any("chat" in about and source in (None, about["source"]) for about in self.shards)

    def example_rows(self, shard: int) -> np.ndarray:
        """The EXAMPLE_ROWs of a shard of conversations, whatever has become of its documents."""
        about = self.shards[shard]
        return self.arrays.rows(about["files"]["examples"], EXAMPLE_ROW, 0, about["chat"]["examples"])

    def examples(self, shard: int, split: str | None = None) -> Examples:
        """Those of the documents that a shard of conversations has in a split."""
        table = self.example_rows(shard)
        numbers = np.flatnonzero(np.isin(table["row"], self.bounds(shard, split)[0]))
        bounds = np.concatenate([[0], table["end"].astype(np.int64)])
        return Examples(numbers, bounds[numbers], bounds[numbers + 1], table["prompt"][numbers].astype(np.int64))

    def mask(self, shard: int, start: int, end: int) -> np.ndarray:
        """Which of some tokens of a shard of conversations are trained on."""
        return self.arrays.rows(self.shards[shard]["files"]["mask"], np.dtype(bool), start, end)

    def extent(self, split: SplitName, source: int | None = None) -> range:
        """The positions of one source, or of all, in a split's stream."""
        sizes = [facts[split]["tokens"] for facts in self.sources]
        return range(sum(sizes)) if source is None else range(sum(sizes[:source]), sum(sizes[: source + 1]))

    def read(self, split: SplitName, start: int, count: int) -> np.ndarray:
        """`count` tokens of a split's stream, as int64."""
        parts = [np.empty(0, np.int64)]
        spans = self.spans(split, start, start + count) if count else []
        for (shard, _), near in groupby(spans, lambda span: (span[0], span[1] // NEAR_TOKENS)):
            bounds = [(first, end) for _, first, end in near]
            ids = self.ids(shard, offset := bounds[0][0], bounds[-1][1])
            parts += [ids[first - offset : end - offset] for first, end in bounds]
        return np.concatenate(parts, dtype=np.int64)

    def ids(self, shard: int, start: int, end: int) -> np.ndarray:
        """Part of a shard's tokens."""
        file = self.shards[shard]["files"]["tokens"]
        width = (file["size"] - HEADER_BYTES) // self.shards[shard]["tokens"]
        return self.arrays.rows(file, np.dtype(f"<u{width}"), start, end)

    def tokens(self, shard: int) -> np.ndarray:
        return self._map_of(self.shards[shard], "tokens")

    def index(self, shard: int) -> np.ndarray:
        return self._map_of(self.shards[shard], "index")

    def fates(self, shard: int) -> np.ndarray:
        first = self.shards[shard]["first_document"]
        return self._map_of(self.record, "fates")[first : first + self.shards[shard]["documents"]]

    def document_at(self, shard: int, token: int) -> tuple[int, Span]:
        """The index row of the document that a token of a shard belongs to, and where all of that document lies."""
        ends = self.index(shard)["end"]
        row = bisect.bisect_right(ends, token)
        return row, Span(shard, int(ends[row - 1]) if row else 0, int(ends[row]))

    def added_ends(self, span: Span, document: Span) -> tuple[bool, bool]:
        """Whether part of a document reaches its start token, and its end token. A conversation is given neither."""
        is_text = "chat" not in self.shards[span.shard]
        return is_text and span.start == document.start, is_text and span.end == document.end

    def positions(self, split: SplitName, span: Span) -> range:
        """Where some tokens of one document are in a split's stream. Those that are not in it are left out."""
        rows = self.arrays.map(self.record["files"][split], SPAN_ROW)
        at = bisect.bisect_left(rows, (span.shard, span.end), key=lambda row: row.item()[1:]) - 1
        if at < 0 or rows[at]["shard"] != span.shard:
            return range(0)
        begin, (end, _, offset) = int(rows[at - 1]["end"]) if at else 0, rows[at].item()
        return range(begin + max(span.start - offset, 0), min(begin + span.end - offset, end))

    def spans(self, split: SplitName, start: int, stop: int) -> Iterator[Span]:
        """Where that part of a stream lies."""
        file = self.record["files"][split]
        ends = self.arrays.map(file, SPAN_ROW)["end"]
        first = bisect.bisect_right(ends, start)  # np.searchsorted would copy the column
        last = bisect.bisect_left(ends, stop, first)
        # A damaged row that misleads a search ends up beside its answer, and so among the rows that are checked.
        rows = self.arrays.rows(file, SPAN_ROW, max(first - 1, 0), last + 1).tolist()
        if last == len(ends):
            raise IndexError(f"the {split} split has fewer than {stop:,} tokens")
        begin = rows.pop(0)[0] if first else 0
        for end, shard, offset in rows:
            yield Span(shard, offset + max(start - begin, 0), offset + min(end, stop) - begin)
            begin = end

    def _map_of(self, owner: HasFiles, name: str) -> np.ndarray:
        file = owner["files"][name]
        return self._map(file["path"], file["sha256"], file["size"])

    def _map_file(self, path: str, sha256: str, size: int) -> np.ndarray:
        file: StoredFile = {"path": path, "sha256": sha256, "size": size}
        if not self.store.holds(file):
            raise missing(self.store, file)
        return map_array(self.store.path(file))


def split_bounds(
    index: np.ndarray, fates: np.ndarray, divide_at: int | None, split: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if split not in (None, *SPLITS):
        raise ValueError(f"split must be 'train', 'validation' or None, not {split!r}")
    ends = index["end"].astype(np.int64)
    starts = np.concatenate([[0], ends])[:-1]
    divided = fates == Fate.DIVIDED
    if split == "validation" and divide_at:  # `where` takes only the part that trains
        divided |= np.isin(fates, (Fate.UNSELECTED, Fate.UNSCORED))
    if split and divide_at:
        (ends if split == "train" else starts)[divided] = starts[divided] + divide_at
    rows = np.flatnonzero(divided | (fates == Fate[split.upper()] if split else fates <= Fate.VALIDATION))
    return rows, starts[rows], ends[rows]


def stored_dataset(store: Store, key: str) -> Dataset:
    """The dataset that a job's item names. What a model is given of it is checked as it is read."""
    record = store.record("dataset", key)
    if record is None:
        raise lost_record(store, "dataset", key)
    return Dataset(store, record, checked=True)


def manifest_file(path: str | os.PathLike[str]) -> Path:
    file = Path(path) / "manifest.json" if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise UserError(f"{file} does not exist. Run `snakemake prepare` first, or give a folder of results/datasets.")
    return file


def open_manifest(path: str | os.PathLike[str]) -> Dataset:
    manifest = read_json(file := manifest_file(path))
    store = Store(file.resolve().parent / manifest["store"])
    record = store.finished("dataset", manifest["record"])
    if record is None:
        raise UserError(f"The store {store.root} lacks the dataset of {file}. Run `snakemake prepare` again.")
    return Dataset(store, record, [shard["number"] for shard in manifest["shards"]])
