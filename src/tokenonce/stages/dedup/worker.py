"""The `dedup` job: the numbers of a dataset's documents that repeat another, counted through its shards."""

from collections.abc import Iterator
from functools import partial
from typing import TypedDict

import numpy as np

from tokenonce.data.arrays import ArrayWriter, map_array
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.dedup.cluster import PASSES, later_copies
from tokenonce.store import Store
from tokenonce.store.records import StoredFile

NEAR_ROW = np.dtype([("node", "<u8"), ("hash", "<u8")])
EXACT_ROW = np.dtype([*NEAR_ROW.descr, ("hash_low", "<u8")])
MAY_TRAIN = 1 << 63  # in a node, so that a held-out copy is the lowest of its cluster and survives
BATCH_ROWS = 1 << 18


class ShardFile(TypedDict):
    held_out: bool
    documents: int
    file: StoredFile  # its signatures if there are bands, and else its index


class Item(JobItem):
    shards: list[ShardFile]
    bands: int | None  # None for exact copies


def open_worker(job: Job) -> Worker:
    return partial(_find_duplicates, job)


def _find_duplicates(job: Job, item: Item) -> None:
    rows = sum(shard["documents"] for shard in item["shards"]) * (item["bands"] or 1)
    job.progress.expect(PASSES * rows * (NEAR_ROW if item["bands"] else EXACT_ROW).itemsize)
    with job.store.draft() as folder, ArrayWriter(job.store, np.uint64) as out:
        for numbers in later_copies(_keys(job.store, item), rows, folder, job.threads, job.progress.advance):
            out.append(numbers)
        file = out.keep()
    job.store.commit("duplicates", item["key"], {"excluded": file}, documents=out.length)


def _keys(store: Store, item: Item) -> Iterator[np.ndarray]:
    first, width = 0, item["bands"] or 1
    for shard in item["shards"]:
        values = map_array(store.path(shard["file"]))
        assert len(values) == shard["documents"] * width
        offset = np.uint64(first + (0 if shard["held_out"] else MAY_TRAIN))
        for start in range(0, len(values), BATCH_ROWS):
            batch = values[start : start + BATCH_ROWS]
            rows = np.empty(len(batch), NEAR_ROW if item["bands"] else EXACT_ROW)
            rows["node"] = np.arange(start, start + len(batch), dtype=np.uint64) // np.uint64(width) + offset
            if item["bands"]:
                rows["hash"] = batch
            else:
                rows["hash"], rows["hash_low"] = batch["hash"], batch["hash_low"]
            yield rows
        first += shard["documents"]
