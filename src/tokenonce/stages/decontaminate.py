"""The `decontaminate` job: gather the pieces' matches into one selection, and count them by task."""

import numpy as np

from tokenonce.config.base import Json
from tokenonce.data.arrays import ArrayWriter, map_array
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    by_task, first = np.zeros(len(item["names"]), np.int64), 0
    with ArrayWriter(job.store, np.uint64) as out:
        for shard in item["shards"]:
            if not shard["held_out"]:
                matches = map_array(job.store.path(shard["file"]))
                out.append(np.unique(matches["document"]).astype(np.uint64) + np.uint64(first))
                by_task += np.bincount(matches["task"], minlength=len(by_task))
            first += shard["documents"]
        file = out.keep()
    facts = {"documents": out.length, "by_task": by_task.tolist(), "too_short": item["too_short"]}
    job.store.commit("contaminated", item["key"], {"excluded": file}, **facts)
    for name, count, too_short in zip(item["names"], by_task, item["too_short"], strict=True):
        unsought = f" {too_short:,} of its items are too short to look for (`min_words`)." if too_short else ""
        job.say(f"{count:,} of {first:,} documents share text with task '{name}', and will not train.{unsought}")
