"""The table of sequences of a dataset with conversations: which examples lie together in each.

An example is never divided between sequences. One that is too long loses its end, and is left out if that leaves
nothing to learn.
"""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.dataset import Dataset
from tokenonce.model.batches.stretches import stretch_tables
from tokenonce.store.records import PackCounts, SplitName, StretchTable

# An example, or a stretch of plain text. The rows are in the order of their sequences.
PACK_ROW = np.dtype([("sequence", "<u8"), ("start", "<u8"), ("shard", "<u4"), ("size", "<u4"), ("example", "<u4")])
WINDOW = 1 << 18  # examples that are packed among themselves


@dataclass(frozen=True)
class PackRule:
    length: int
    packs: bool  # or else each sequence is one example
    pairs: bool  # each sequence is then a pair's two examples. Otherwise only the chosen one is taken.
    learns_all: bool  # and not only what the mask covers


def pack_rule(length: int, packing: str, loss_on: str, pairs: bool) -> PackRule:
    return PackRule(length, packing == "isolated", pairs, loss_on == "all")


class Packs:
    """The training sequences: from the file that the gate has stored, or else worked out in memory."""

    def __init__(self, dataset: Dataset, rule: PackRule, table: StretchTable | None) -> None:
        self._arrays, self._file = dataset.arrays, table["file"] if table else None
        if table:
            self.rows, self.ends, self.counts = (
                dataset.arrays.map(table["file"], PACK_ROW),
                table["ends"],
                table["packs"],
            )
        else:
            self.ends, self.counts = [], []
            self.rows = np.concatenate([np.empty(0, PACK_ROW), *_all_tables(dataset, rule, self.ends, self.counts)])

    def __getitem__(self, sequence: int) -> np.ndarray:
        first = bisect.bisect_left(self.rows["sequence"], sequence)
        end = bisect.bisect_right(self.rows["sequence"], sequence, first)
        if self._file is None:
            return self.rows[first:end]
        # A damaged row that misleads a search ends up beside its answer, and so among the rows that are checked.
        rows = self._arrays.rows(self._file, PACK_ROW, max(first - 1, 0), min(end + 1, len(self.rows)))
        return rows[rows["sequence"] == sequence]


def write_packs(dataset: Dataset, rule: PackRule) -> StretchTable:
    ends: list[int] = []
    counts: list[PackCounts] = []
    with ArrayWriter(dataset.store, PACK_ROW) as out:
        for table in _all_tables(dataset, rule, ends, counts):
            out.append(table)
        return {"file": out.keep(), "ends": ends, "packs": counts}


def pack_tables(
    dataset: Dataset, split: SplitName, source: int, rule: PackRule, counts: PackCounts | None = None
) -> Iterator[np.ndarray]:
    """A source's PACK_ROWs, some at a time. The sequences of each table count from 0."""
    counts, waiting, shards = counts or no_counts(), list[np.ndarray](), dataset.shards_of(source)
    if not dataset.has_conversations(source):  # under any other packing, text needs no table
        for stretches in () if rule.packs else stretch_tables(dataset, split, source, rule.length):
            table = np.zeros(len(stretches), PACK_ROW)
            table[list(stretches.dtype.names or ())], table["sequence"] = stretches, np.arange(len(stretches))
            counts["tokens"] += int(np.minimum(stretches["size"], rule.length).sum())
            yield table
        return
    for shard in shards:
        waiting.append(_usable(dataset, split, shard, rule, counts))
        if shard == shards[-1] or sum(map(len, waiting)) >= WINDOW:
            table, waiting = np.concatenate(waiting), []
            numbers = np.arange(len(table))
            table["sequence"] = best_fit(table["size"], rule.length) if rule.packs else numbers // (1 + rule.pairs)
            yield table[np.argsort(table["sequence"], kind="stable")]


def no_counts() -> PackCounts:
    return {"examples": 0, "tokens": 0, "cut": 0, "too_long": 0, "untrained": 0, "longest": 0}


def best_fit(sizes: np.ndarray, length: int) -> np.ndarray:
    """Each one's sequence. From the longest down, each goes where it leaves the least room."""
    sequences, opened = [0] * len(sizes), 0
    rooms: list[int] = []  # those that some sequence has, in order
    with_room: dict[int, list[int]] = {}
    order = np.argsort(-sizes.astype(np.int64), kind="stable")
    for number, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if (at := bisect.bisect_left(rooms, size)) == len(rooms):
            room, sequences[number], opened = length, opened, opened + 1
        else:
            room = rooms[at]
            sequences[number] = with_room[room].pop()
            if not with_room[room]:
                del rooms[at], with_room[room]
        if left := room - size:
            if left not in with_room:
                bisect.insort(rooms, left)
            with_room.setdefault(left, []).append(sequences[number])
    return np.array(sequences, np.uint64)


def _all_tables(dataset: Dataset, rule: PackRule, ends: list[int], counts: list[PackCounts]) -> Iterator[np.ndarray]:
    """`ends` and `counts` gain an entry for each source."""
    sequences = 0
    for source in range(len(dataset.sources)):
        counts.append(no_counts())
        for table in filter(len, pack_tables(dataset, "train", source, rule, counts[-1])):
            table["sequence"] += np.uint64(sequences)
            sequences = int(table["sequence"][-1]) + 1
            yield table
        ends.append(sequences)


def _usable(dataset: Dataset, split: SplitName, shard: int, rule: PackRule, counts: PackCounts) -> np.ndarray:
    examples, width = dataset.examples(shard, split), 1 + rule.pairs
    taken = slice(None, None, 2 if dataset.shards[shard]["chat"]["pairs"] and not rule.pairs else 1)
    numbers, starts, ends, prompts = (column[taken].reshape(-1, width) for column in examples)
    # Nothing comes before the first token to predict it from.
    sizes, first_target = ends - starts, np.maximum(prompts * (not rule.learns_all), 1)
    untrained = (first_target >= sizes).any(1)
    too_long = (first_target >= rule.length).any(1) & ~untrained
    kept = ~(untrained | too_long)
    table = np.zeros(kept.sum() * width, PACK_ROW)
    table["start"], table["shard"], table["example"] = starts[kept].ravel(), shard, numbers[kept].ravel()
    table["size"] = np.minimum(sizes[kept], rule.length).ravel()
    counts["examples"] += len(kept)
    counts["tokens"] += int(table["size"].sum())
    counts["cut"] += int((sizes[kept] > rule.length).any(1).sum())
    counts["too_long"] += int(too_long.sum())
    counts["untrained"] += int(untrained.sum())
    counts["longest"] = max(counts["longest"], int(sizes.max(initial=0)))
    return table
