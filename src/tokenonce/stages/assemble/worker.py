"""The `assemble` job: give each document its fate, and write the spans of the two splits.

It goes through the shards' indexes for each source's split, a few times more if `top` needs that, and last for the
fates. Another job can take it up after any shard.
"""

from functools import partial
from typing import NotRequired, TypedDict

import numpy as np

from tokenonce.config.base import Json
from tokenonce.data.arrays import map_array
from tokenonce.data.dataset import SPAN_ROW, Fate, split_bounds
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.savepoint import Savepoint
from tokenonce.job.stages import Worker
from tokenonce.stages.assemble import chat
from tokenonce.stages.assemble.rows import Part, Rows
from tokenonce.stages.assemble.split import Search, Split
from tokenonce.stages.assemble.top import TopSearch
from tokenonce.stages.assemble.where import Condition, judge, scores_of
from tokenonce.store import Store
from tokenonce.store.damage import check
from tokenonce.store.records import (
    SPLITS,
    AppliedRange,
    DatasetShard,
    DatasetSource,
    Files,
    Shard,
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
    where: NotRequired[list[Condition]]


class SoFar(TypedDict):
    searched: int  # shards, in the first pass
    searches: list[Json]  # the fields of each source's Search
    splits: list[Split]  # which take the place of the searches
    tops: NotRequired[dict[str, Json]]  # the fields of a TopSearch, by the number of its condition
    ranked: NotRequired[int]  # shards, in their present pass
    ranges: NotRequired[list[AppliedRange]]  # which take the place of the tops
    selected: int  # shards, in the last pass
    tokens: dict[str, int]  # in each split's stream
    sources: list[DatasetSource]
    parts: list[Part]


def open_worker(job: Job) -> Worker:
    return partial(_assemble, job)


def _assemble(job: Job, item: Item) -> None:
    store, shards, savepoint = job.store, _numbered(item["sources"]), Savepoint[SoFar](job, item["key"])
    for file in item["excluded"].values():
        check(store, file)
    done = savepoint.load()
    if done is None or not Rows(store, savepoint.folder, done["parts"]).intact:
        done = _nothing_done(item)
    read = _index_bytes(shards[: done["searched"]]) + _index_bytes(shards[: done["selected"]])
    job.progress.expect(2 * _index_bytes(shards), read)
    if not done["splits"]:
        _find_splits(job, item, shards, done, savepoint)
    if item.get("where") and "ranges" not in done:
        _find_ranges(job, item, shards, done, savepoint)
    try:
        files = _give_fates(job, item, shards, done, savepoint)
        where = {"where": done["ranges"]} if item.get("where") else {}
        store.commit("dataset", item["key"], files, sources=done["sources"], shards=shards, **where)
    except FileNotFoundError:
        if not job.may_skip("dataset", item["key"]):  # or else another job has finished, and removed the parts
            raise
    savepoint.clear()


def _find_splits(job: Job, item: Item, shards: list[DatasetShard], done: SoFar, savepoint: Savepoint[SoFar]) -> None:
    store, searches = job.store, [Search(**fields) for fields in done["searches"]]
    for shard in shards[done["searched"] :]:
        if item["fraction"] and not item["sources"][shard["source"]]["held_out"]:
            index = map_array(check(store, shard["files"]["index"]))
            kept = ~(_excluded(store, item, Fate.DUPLICATE, shard) | chat.refused(shard, index))
            searches[shard["source"]].add(index["hash"][kept], np.diff(index["end"].astype(np.int64), prepend=0)[kept])
        done["searched"] += 1
        job.progress.advance(_index_bytes([shard]))
        if savepoint.due:
            savepoint.save({**done, "searches": list(map(vars, searches))})
    for source, search in zip(item["sources"], searches, strict=True):
        may_divide = not any("chat" in shard for shard in source["shards"])
        done["splits"].append(Split(threshold=2**64) if source["held_out"] else search.split(may_divide))
    done["searches"] = []


def _find_ranges(job: Job, item: Item, shards: list[DatasetShard], done: SoFar, savepoint: Savepoint[SoFar]) -> None:
    shares = {str(number): condition["range"]["top"] for number, condition in enumerate(item["where"])}
    saved = done.pop("tops", None) or {number: {"share": share} for number, share in shares.items() if share}
    tops, ranked = {number: TopSearch(**fields) for number, fields in saved.items()}, done.pop("ranked", 0)
    while open_tops := {number: top for number, top in tops.items() if not top.is_done}:
        for shard in shards[ranked:]:
            index = map_array(check(job.store, shard["files"]["index"]))
            kept = ~(_excluded(job.store, item, Fate.DUPLICATE, shard) | chat.refused(shard, index))
            for number, top in open_tops.items():
                if (scores := scores_of(job.store, item["where"][int(number)], shard["number"], index)) is not None:
                    top.add(scores[kept], index["hash"][kept])
            if savepoint.due:
                fields = {number: vars(top) for number, top in tops.items()}
                savepoint.save({**done, "tops": fields, "ranked": shard["number"] + 1})
        for top in open_tops.values():
            top.end_pass()
        ranked = 0
    done["ranges"] = [{**condition["range"], "least_hash": 0, "seen": []} for condition in item["where"]]
    for number, top in tops.items():
        done["ranges"][int(number)].update({"min": top.score, "least_hash": top.least_hash or 0})


def _give_fates(job: Job, item: Item, shards: list[DatasetShard], done: SoFar, savepoint: Savepoint[SoFar]) -> Files:
    rows = Rows(job.store, savepoint.folder, done["parts"])
    for shard in shards[done["selected"] :]:
        _select(job.store, item, shard, done, rows)
        done["selected"] += 1
        job.progress.advance(_index_bytes([shard]))
        if savepoint.due or rows.fill_a_part:
            rows.store_part(done["selected"])
            savepoint.save(done)
    return rows.keep()


def _nothing_done(item: Item) -> SoFar:
    done = SoFar(searched=0, searches=[], splits=[], selected=0, tokens=dict.fromkeys(SPLITS, 0), sources=[], parts=[])
    shared_among = sum(_tokens(source) for source in item["sources"] if not source["held_out"])
    for source in item["sources"]:
        budget = item["max_tokens"] and item["max_tokens"] * _tokens(source) // max(shared_among, 1)
        done["searches"].append({"fraction": item["fraction"], "budget": budget})
        done["sources"].append(
            {
                "key": source["key"],
                "divide_at": None,
                "documents": 0,
                "duplicates": 0,
                "contaminated": 0,
                "train": {"documents": 0, "tokens": 0, "bytes": 0},
                "validation": {"documents": 0, "tokens": 0, "bytes": 0},
            }
        )
    return done


def _numbered(sources: list[Source]) -> list[DatasetShard]:
    shards: list[DatasetShard] = []
    documents = 0
    for number, source in enumerate(sources):
        for shard in source["shards"]:
            shards.append({**shard, "source": number, "first_document": documents, "number": len(shards)})
            documents += shard["documents"]
    return shards


def _select(store: Store, item: Item, shard: DatasetShard, done: SoFar, out: Rows) -> None:
    """Add a shard's rows to `out`, and its counts to `done`."""
    index, source = map_array(check(store, shard["files"]["index"])), done["sources"][shard["source"]]
    split = Split(*done["splits"][shard["source"]])
    fates = np.full(len(index), Fate.DIVIDED if split.divide_at else Fate.TRAIN, np.uint8)
    if split.threshold:
        fates[index["hash"] <= np.uint64(split.threshold - 1)] = Fate.VALIDATION
    trains = fates != Fate.VALIDATION  # the other documents stay, so that all selections validate on the same
    if item.get("where"):
        outside, unscored = judge(store, item["where"], done["ranges"], shard["number"], index)
        fates[outside & trains], fates[unscored & trains] = Fate.UNSELECTED, Fate.UNSCORED
    fates[_excluded(store, item, Fate.CONTAMINATED, shard) & trains] = Fate.CONTAMINATED
    fates[_excluded(store, item, Fate.DUPLICATE, shard)] = Fate.DUPLICATE
    if "chat" in shard:
        fates[chat.refused(shard, index)] = Fate.REFUSED
        chat.count_examples(store, shard, fates, source)
    out.add("fates", fates)
    counts = np.bincount(fates, minlength=len(Fate)).tolist()
    source["divide_at"] = split.divide_at
    source["documents"] += sum(counts[: Fate.DIVIDED + 1])
    source["duplicates"] += counts[Fate.DUPLICATE]
    source["contaminated"] += counts[Fate.CONTAMINATED]
    if item.get("where"):
        source["unselected"] = source.get("unselected", 0) + counts[Fate.UNSELECTED]
        source["unscored"] = source.get("unscored", 0) + counts[Fate.UNSCORED]
    for name in SPLITS:
        rows, starts, ends = split_bounds(index, fates, split.divide_at, name)
        if not len(rows):
            continue
        out.add(name, _spans(shard["number"], starts, ends, done["tokens"][name]))
        tokens, size = int((ends - starts).sum()), int(index["bytes"][rows].sum(dtype=np.int64))
        if split.divide_at:
            tail = _tail_bytes(store, item["tokenizer"], shard, index, int(rows[0]), split.divide_at) * len(rows)
            size = tail if name == "validation" else size - tail
        source[name]["documents"] += len(rows)
        source[name]["tokens"] += tokens
        source[name]["bytes"] += size
        done["tokens"][name] += tokens


def _spans(shard: int, starts: np.ndarray, ends: np.ndarray, tokens_before: int) -> np.ndarray:
    opens = np.concatenate([[True], starts[1:] != ends[:-1]])  # neighbours share a span
    starts, ends = starts[opens], ends[np.roll(opens, -1)]
    spans = np.empty(len(starts), SPAN_ROW)
    spans["end"], spans["shard"], spans["start"] = tokens_before + np.cumsum(ends - starts), shard, starts
    return spans


def _index_bytes(shards: list[DatasetShard]) -> int:
    return sum(shard["files"]["index"]["size"] for shard in shards)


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
    ids = map_array(check(store, shard["files"]["tokens"]))[start + divide_at : end - 1]
    return min(len(Encoder(store, tokenizer).decode(ids.tolist()).encode()), int(index["bytes"][row]))
