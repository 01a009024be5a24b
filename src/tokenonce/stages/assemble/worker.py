"""The `assemble` job: give each document its fate, and write the spans of the two splits. One shard at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np

from tokenonce.data.arrays import ArrayWriter, map_array
from tokenonce.data.dataset import SPAN_ROW, Fate, split_bounds
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.assemble.split import Split, choose_split
from tokenonce.store import Store
from tokenonce.store.records import (
    SPLITS,
    Amount,
    DatasetShard,
    DatasetSource,
    Shard,
    SplitName,
    StoredFile,
    TokenizerRecord,
)


class Source(TypedDict):
    key: str
    held_out: bool
    shards: list[Shard]


class Item(JobItem):
    sources: list[Source]
    tokenizer: TokenizerRecord
    fraction: float  # of each source's documents, to validate on
    max_tokens: int | None  # to validate on, over all sources
    excluded: dict[str, StoredFile]  # by the name of a Fate


@dataclass
class _Stream:
    """One split's spans, as they are written."""

    spans: ArrayWriter
    tokens: int = 0

    def add(self, shard: int, starts: np.ndarray, ends: np.ndarray) -> None:
        if len(starts):
            opens = np.concatenate([[True], starts[1:] != ends[:-1]])  # neighbours share a span
            starts, ends = starts[opens], ends[np.roll(opens, -1)]
            rows = np.empty(len(starts), SPAN_ROW)
            rows["end"], rows["shard"], rows["start"] = self.tokens + np.cumsum(ends - starts), shard, starts
            self.spans.append(rows)
            self.tokens = int(rows["end"][-1])


def open_worker(job: Job) -> Worker:
    return partial(_assemble, job)


def _assemble(job: Job, item: Item) -> None:
    store, shards = job.store, _numbered(item["sources"])
    job.progress.expect(sum(shard["files"]["index"]["size"] for shard in shards))
    with (
        ArrayWriter(store, np.uint8) as fates,
        ArrayWriter(store, SPAN_ROW) as train,
        ArrayWriter(store, SPAN_ROW) as validation,
    ):
        streams: dict[SplitName, _Stream] = {"train": _Stream(train), "validation": _Stream(validation)}
        sources = [
            _select(job, item, source, [shard for shard in shards if shard["source"] == number], fates, streams)
            for number, source in enumerate(item["sources"])
        ]
        files = {"fates": fates.keep(), "train": train.keep(), "validation": validation.keep()}
    store.commit("dataset", item["key"], files, sources=sources, shards=shards)


def _numbered(sources: list[Source]) -> list[DatasetShard]:
    shards: list[DatasetShard] = []
    documents = 0
    for number, source in enumerate(sources):
        for shard in source["shards"]:
            shards.append({**shard, "source": number, "first_document": documents, "number": len(shards)})
            documents += shard["documents"]
    return shards


def _select(
    job: Job,
    item: Item,
    source: Source,
    shards: list[DatasetShard],
    out: ArrayWriter,
    streams: dict[SplitName, _Stream],
) -> DatasetSource:
    store = job.store
    split = Split(threshold=2**64) if source["held_out"] else _split_of(store, item, source, shards)
    totals = {name: Amount(documents=0, tokens=0, bytes=0) for name in SPLITS}
    counts = np.zeros(len(Fate), np.int64)
    for shard in shards:
        index = map_array(store.path(shard["files"]["index"]))
        fates = np.full(len(index), Fate.DIVIDED if split.divide_at else Fate.TRAIN, np.uint8)
        if split.threshold:
            fates[index["hash"] <= np.uint64(split.threshold - 1)] = Fate.VALIDATION
        fates[_excluded(store, item, Fate.CONTAMINATED, shard) & (fates != Fate.VALIDATION)] = Fate.CONTAMINATED
        fates[_excluded(store, item, Fate.DUPLICATE, shard)] = Fate.DUPLICATE
        out.append(fates)
        counts += np.bincount(fates, minlength=len(Fate))
        for name, stream in streams.items():
            rows, starts, ends = split_bounds(index, fates, split.divide_at, name)
            stream.add(shard["number"], starts, ends)
            size = int(index["bytes"][rows].sum(dtype=np.int64))
            if split.divide_at and len(rows):
                tail = _tail_bytes(store, item["tokenizer"], shard, index, int(rows[0]), split.divide_at) * len(rows)
                size = tail if name == "validation" else size - tail
            totals[name]["documents"] += len(rows)
            totals[name]["tokens"] += int((ends - starts).sum())
            totals[name]["bytes"] += size
        job.progress.advance(shard["files"]["index"]["size"])
    return {
        "key": source["key"],
        "divide_at": split.divide_at,
        "documents": int(counts[: Fate.DIVIDED + 1].sum()),
        "duplicates": int(counts[Fate.DUPLICATE]),
        "contaminated": int(counts[Fate.CONTAMINATED]),
        "train": totals["train"],
        "validation": totals["validation"],
    }


def _split_of(store: Store, item: Item, source: Source, shards: list[DatasetShard]) -> Split:
    def documents() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for shard in shards:
            index = map_array(store.path(shard["files"]["index"]))
            kept = ~_excluded(store, item, Fate.DUPLICATE, shard)
            yield index["hash"][kept], np.diff(index["end"].astype(np.int64), prepend=0)[kept]

    budget = item["max_tokens"]
    if budget is not None:
        shared_among = sum(_tokens(other) for other in item["sources"] if not other["held_out"])
        budget = budget * _tokens(source) // max(shared_among, 1)
    return choose_split(documents(), item["fraction"], budget)


def _tokens(source: Source) -> int:
    return sum(shard["tokens"] for shard in source["shards"])


def _excluded(store: Store, item: Item, fate: Fate, shard: DatasetShard) -> np.ndarray:
    mask = np.zeros(shard["documents"], bool)
    if file := item["excluded"].get(fate.name):
        numbers, first = map_array(store.path(file)), shard["first_document"]
        start, end = np.searchsorted(numbers, np.array([first, first + len(mask)], np.uint64))
        mask[numbers[start:end].astype(np.int64) - first] = True
    return mask


def _tail_bytes(
    store: Store, tokenizer: TokenizerRecord, shard: DatasetShard, index: np.ndarray, row: int, divide_at: int
) -> int:
    """The text that a divided document's held-out tokens stand for, which bits per byte are counted over."""
    from tokenonce.data.tokenizers.encode import Encoder

    start, end = int(index["end"][row - 1]) if row else 0, int(index["end"][row])
    ids = map_array(store.path(shard["files"]["tokens"]))[start + divide_at : end - 1]
    return min(len(Encoder(store, tokenizer).decode(ids.tolist()).encode()), int(index["bytes"][row]))
