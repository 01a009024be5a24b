"""The `assemble` job: give each document its fate, and write the spans of the two splits. One shard at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tokenonce.config.base import Json
from tokenonce.data.arrays import ArrayWriter, map_array
from tokenonce.data.dataset import SPAN_ROW, SPLITS, Fate, split_bounds
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.assemble.split import Split, choose_split
from tokenonce.store import Store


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
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    store = job.store
    shards, documents = [], 0
    for number, source in enumerate(item["sources"]):
        for shard in source["shards"]:
            shards.append(shard)
            shard.update(source=number, first_document=documents, number=len(shards) - 1)
            documents += shard["documents"]
    with (
        ArrayWriter(store, np.uint8) as fates,
        ArrayWriter(store, SPAN_ROW) as train,
        ArrayWriter(store, SPAN_ROW) as validation,
    ):
        streams = {"train": _Stream(train), "validation": _Stream(validation)}
        sources = [_select(store, item, source, fates, streams) for source in item["sources"]]
        files = {"fates": fates.keep(), "train": train.keep(), "validation": validation.keep()}
    store.commit("dataset", item["key"], files, sources=sources, shards=shards)


def _select(store: Store, item: Json, source: Json, out: ArrayWriter, streams: dict[str, _Stream]) -> Json:
    split = Split(threshold=2**64) if source["held_out"] else _split_of(store, item, source)
    totals = {name: Counter(documents=0, tokens=0, bytes=0) for name in SPLITS}
    counts = np.zeros(len(Fate), np.int64)
    for shard in source["shards"]:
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
            totals[name].update(documents=len(rows), tokens=int((ends - starts).sum()), bytes=size)
    return {
        "key": source["key"],
        "divide_at": split.divide_at,
        "documents": int(counts[: Fate.DIVIDED + 1].sum()),
        "duplicates": int(counts[Fate.DUPLICATE]),
        "contaminated": int(counts[Fate.CONTAMINATED]),
        **totals,
    }


def _split_of(store: Store, item: Json, source: Json) -> Split:
    def documents() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for shard in source["shards"]:
            index = map_array(store.path(shard["files"]["index"]))
            kept = ~_excluded(store, item, Fate.DUPLICATE, shard)
            yield index["hash"][kept], np.diff(index["end"].astype(np.int64), prepend=0)[kept]

    budget = item["max_tokens"]
    if budget is not None:
        shared_among = sum(_tokens(each) for each in item["sources"] if not each["held_out"])
        budget = budget * _tokens(source) // max(shared_among, 1)
    return choose_split(documents(), item["fraction"], budget)


def _tokens(source: Json) -> int:
    return sum(shard["tokens"] for shard in source["shards"])


def _excluded(store: Store, item: Json, fate: Fate, shard: Json) -> np.ndarray:
    mask = np.zeros(shard["documents"], bool)
    if file := item["excluded"].get(fate.name):
        numbers, first = map_array(store.path(file)), shard["first_document"]
        start, end = np.searchsorted(numbers, np.array([first, first + len(mask)], np.uint64))
        mask[numbers[start:end].astype(np.int64) - first] = True
    return mask


def _tail_bytes(store: Store, tokenizer: Json, shard: Json, index: np.ndarray, row: int, divide_at: int) -> int:
    """The text that a divided document's held-out tokens stand for, which bits per byte are counted over."""
    from tokenonce.data.tokenizers.encode import Encoder

    start, end = int(index["end"][row - 1]) if row else 0, int(index["end"][row])
    ids = map_array(store.path(shard["files"]["tokens"]))[start + divide_at : end - 1]
    return min(len(Encoder(store, tokenizer).decode(ids.tolist()).encode()), int(index["bytes"][row]))
