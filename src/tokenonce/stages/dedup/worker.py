"""The `dedup` job: the numbers of a dataset's documents that repeat another, and of those that they repeat.

A large dataset takes three rounds of items. `deal` sorts the keys of some shards into buckets, `match` links the
documents of one bucket that share a key, and `join` makes clusters of all links. For a small one, `join` does it all.
Documents are compared as nodes, which number the held-out ones first, so that the lowest of a cluster survives.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NotRequired, TypedDict

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.data.arrays import ArrayWriter, map_array
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.memory import memory_for
from tokenonce.job.stages import Worker
from tokenonce.stages.dedup.buckets import Buckets, slices
from tokenonce.stages.dedup.cluster import join_block
from tokenonce.stages.dedup.links import Matcher, bucket_of_keys
from tokenonce.stages.dedup.parts import Parts
from tokenonce.store.damage import check
from tokenonce.store.keys import make_key
from tokenonce.store.records import StoredFile

LEAST_BATCH_ROWS, MOST_BATCH_ROWS = 1 << 19, 1 << 23  # larger batches make fewer and longer reads
MEMORY_PER_ROW = 150  # bytes at the peak, for each row of a batch
OTHER_MEMORY = 250 * 10**6  # Python, and a block of nodes


class ShardFile(TypedDict):
    held_out: bool
    documents: int
    file: StoredFile  # its signatures if there are bands, and else its index


class Settings(TypedDict):
    result: str  # the key of the `duplicates` record
    folder: str  # of the parts, under the store's root
    bands: int | None  # None for exact copies
    documents: int
    block_nodes: int
    buckets: int


class Deal(JobItem):
    does: Literal["deal"]
    part: str
    shards: list[ShardFile]  # in the order of their nodes
    first_node: int


class Match(JobItem):
    does: Literal["match"]
    part: str
    dealt: list[str]  # the parts that hold the keys
    bucket: int


class Join(JobItem):
    does: Literal["join"]
    matched: NotRequired[list[str]]  # the parts that hold the links,
    shards: NotRequired[list[ShardFile]]  # or else all shards as for `Deal`, to find the links in
    spans: list[tuple[int, int]]  # where the nodes start and stop, for each run of documents in the dataset's order


def open_worker(job: Job) -> Worker:
    fitting = (memory_for(job.threads) - OTHER_MEMORY) // MEMORY_PER_ROW
    batch_rows = min(max(fitting, LEAST_BATCH_ROWS), MOST_BATCH_ROWS)
    return partial(_work, job, Parts(job, job.store.root / job.settings["folder"], batch_rows))


def _work(job: Job, parts: Parts, item: Deal | Match | Join) -> None:
    try:
        if item["does"] == "deal":
            _deal(job, parts, item)
        elif item["does"] == "match":
            _match(job, parts, item)
        else:
            _join(job, parts, item)
    except (OSError, UserError):
        if not job.may_skip("duplicates", job.settings["result"]):  # another job has finished, and removed the parts
            raise


def _deal(job: Job, parts: Parts, item: Deal) -> None:
    job.progress.expect(sum(shard["file"]["size"] for shard in item["shards"]))
    keys = _keys(job, item["shards"], item["first_node"])
    parts.make(item["part"], keys, lambda batch: bucket_of_keys(batch, job.settings["buckets"]))


def _match(job: Job, parts: Parts, item: Match) -> None:
    settings: Settings = job.settings
    keys = (rows for name in item["dealt"] for rows in parts.open(name).read(item["bucket"]))
    matcher = Matcher(job.store, parts.batch_rows, job.progress.advance)
    links = matcher.links(keys, _key_count(settings) // settings["buckets"], settings["buckets"])
    parts.make(item["part"], links, _block_of(settings))


def _join(job: Job, parts: Parts, item: Join) -> None:
    settings: Settings = job.settings
    if "shards" in item:
        key_bytes = _key_count(settings) * (16 if settings["bands"] else 24)
        job.progress.expect(sum(shard["file"]["size"] for shard in item["shards"]) + key_bytes)
        matcher = Matcher(job.store, parts.batch_rows, job.progress.advance)
        links = matcher.links(_keys(job, item["shards"], 0), _key_count(settings))
        blocks = _joined(job, parts, [parts.make("links", links, _block_of(settings))], lambda size: None)
    else:
        matched = [parts.open(name) for name in item["matched"]]
        job.progress.expect(sum(part.size(block) for part in matched for block in _blocks(settings)))
        blocks = _joined(job, parts, matched, job.progress.advance)
    documents_of = _numbering(item["spans"])
    with ArrayWriter(job.store, np.uint64) as excluded, ArrayWriter(job.store, np.uint64) as copy_of:
        for start, stop in item["spans"]:
            for block in range(start // settings["block_nodes"], -(-stop // settings["block_nodes"])):
                for rows in blocks[block].read(block):
                    copies, originals = rows[(start <= rows[:, 0]) & (rows[:, 0] < stop)].T
                    excluded.append(documents_of(copies))
                    copy_of.append(documents_of(originals))
        files = {"excluded": excluded.keep(), "copy_of": copy_of.keep()}
    job.store.commit("duplicates", item["key"], files, documents=excluded.length)
    parts.remove()


def _numbering(spans: list[tuple[int, int]]) -> Callable[[np.ndarray], np.ndarray]:
    """From nodes to the numbers of their documents."""
    starts, stops = np.array([span for span in spans if span[0] < span[1]], np.int64).reshape(-1, 2).T
    shifts, order = np.cumsum(stops - starts) - stops, np.argsort(starts)
    return lambda nodes: nodes + shifts[order][np.searchsorted(starts[order], nodes, "right") - 1]


def _joined(job: Job, parts: Parts, matched: list[Buckets], advance: Callable[[int], None]) -> dict[int, Buckets]:
    """For each block, a part whose bucket of that number has a link from each copy, and whose others are passed on."""
    settings: Settings = job.settings
    nodes, size = range(settings["documents"]), settings["block_nodes"]
    blocks: dict[int, Buckets] = {}
    for block in reversed(_blocks(settings)):
        inputs = [*matched, *blocks.values()]
        # A part that is made again may connect the same nodes by other links, so what came from its like is no use.
        name = f"joined.{make_key('block', block, [part.checksum for part in inputs])[:32]}"
        links = (rows for part in inputs for rows in part.read(block))
        joined = join_block(links, nodes[block * size : (block + 1) * size], parts.batch_rows)
        blocks[block] = parts.make(name, joined, _block_of(settings))
        advance(sum(part.size(block) for part in matched))
    return blocks


def _keys(job: Job, shards: list[ShardFile], first_node: int) -> Iterator[np.ndarray]:
    bands = job.settings["bands"]
    for shard in shards:
        values, done = map_array(check(job.store, shard["file"])), 0
        assert len(values) == shard["documents"] * (bands or 1)
        for some in slices(values):
            nodes = np.arange(done, done + len(some)) // (bands or 1) + first_node
            hashes = [some] if bands else [some["hash"], some["hash_low"]]
            yield np.column_stack([nodes, *(column.view(np.int64) for column in hashes)])
            done += len(some)
        first_node += shard["documents"]
        job.progress.advance(shard["file"]["size"])


def _key_count(settings: Settings) -> int:
    return settings["documents"] * (settings["bands"] or 1)


def _blocks(settings: Settings) -> range:
    return range(-(-settings["documents"] // settings["block_nodes"]))


def _block_of(settings: Settings) -> Callable[[np.ndarray], np.ndarray]:
    return lambda links: links[:, 0] // settings["block_nodes"]
