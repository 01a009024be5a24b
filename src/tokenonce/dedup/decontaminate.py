"""The `decontaminate` job: gather the pieces' matches into one selection, and count them by task."""

import numpy as np

from tokenonce.arrays import ArrayWriter, map_array
from tokenonce.keys import Json
from tokenonce.task import Task


def run(task: Task, item: Json) -> None:
    by_task, first = np.zeros(len(item["names"]), np.int64), 0
    with ArrayWriter(task.store, np.uint64) as out:
        for shard in item["shards"]:
            if not shard["held_out"]:
                matches = map_array(task.store.path(shard["file"]))
                out.append(np.unique(matches["document"]).astype(np.uint64) + np.uint64(first))
                by_task += np.bincount(matches["task"], minlength=len(by_task))
            first += shard["documents"]
        file = out.keep()
    facts = {"documents": out.length, "by_task": by_task.tolist(), "too_short": item["too_short"]}
    task.store.commit("contaminated", item["key"], {"excluded": file}, **facts)
    for name, count, too_short in zip(item["names"], by_task, item["too_short"], strict=True):
        unsought = f" {too_short:,} of its items are too short to look for (`min_words`)." if too_short else ""
        task.say(f"{count:,} of {first:,} documents share text with task '{name}', and will not train.{unsought}")
