"""Saying beforehand which work may never finish on Slurm.

A job that meets its time limit is followed by another, which goes on from what was saved. So only each leg, the
work between two saves, has to fit into one job.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from tokenonce.config.errors import readable_size
from tokenonce.config.reading import Reading
from tokenonce.job.stages import STAGES
from tokenonce.plan import speeds
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Work

PACKING_RATIO = 4  # of text that is compressed
SECONDS_TO_OPEN = 0.01  # a small file, on a busy network file system
SEQUENCES_A_SECOND = 2 * 10**6
_SPAN_BYTES, _NUMBER_BYTES = 24, 8  # of a row of a dataset's spans, and of one of the documents that it leaves out


class Leg(NamedTuple):
    seconds: float
    what: str
    other_cure: str  # than a longer `runtime`


def warn_of_time_limits(plan: Planner) -> None:
    """One warning for each step of the work that can run now, about its longest leg."""
    for step, work in plan.work.items() if plan.on_slurm else ():
        place, legs = STAGES[step.rule].place, _LEGS.get(step.rule)
        if not (legs and (queue := plan.cluster.queue(place))):
            continue
        limit = 60 * queue.runtime
        if too_long := [leg for leg in legs(plan, work, limit) if leg.seconds > limit]:
            seconds, what, other_cure = max(too_long)
            others = f" The same holds for {len(too_long) - 1:,} more." if len(too_long) > 1 else ""
            plan.tell(
                f"warning: {step.subject}: `{step.rule}` may never finish. {what} may take {_time(seconds)}, and a job "
                f"ends after {_time(limit)}.{others} Raise `{place}.runtime` in the cluster file, or {other_cure}."
            )


def _download(plan: Planner, work: Work, limit: int) -> Iterator[Leg]:
    for item, size in _larger_than(work, limit * speeds.HASHING):
        if "limit" not in item:
            what = f"Hashing the {readable_size(size)} of {item['name']}"
            yield Leg(size / speeds.HASHING, what, "set `download: {local: true}` there")


def _cut(plan: Planner, work: Work, limit: int) -> Iterator[Leg]:
    for item, size in _larger_than(work, limit * speeds.SLOWEST):
        from tokenonce.data.readers.rereading import layers_to_reread  # the readers are slow to import

        look = partial(layers_to_reread, item["path"], item["name"], Reading.restore(work.settings["reading"]))
        layers, _ = plan.answer((_cut, item["key"]), work.step.subject, look)  # so that a file is opened only once
        read = min(size, item["limit"] or size)
        seconds = sum(
            read * PACKING_RATIO**depth / speeds.REREADING.get(layer, speeds.PARSING)
            for depth, layer in enumerate(layers)
        )
        start = "the start of its member" if layers in (["zip"], ["tar"]) else "its start"
        what = (
            f"A job that goes on with {item['name']} ({readable_size(size)}) first reads it again from {start}, which"
        )
        yield Leg(seconds, what, "split the file, or save it as uncompressed JSON Lines or as Parquet")


def _by_piece(plan: Planner, work: Work, limit: int) -> Iterator[Leg]:
    speed = speeds.speed(work)
    for _, size in _larger_than(work, limit * speed):
        yield Leg(size / speed, f"One piece of {readable_size(size)}", "lower `shard_size`")


def _score_documents(plan: Planner, work: Work, limit: int) -> Iterator[Leg]:
    if "field" not in work.settings:  # which saves after each piece, as `cut` does
        yield from _by_piece(plan, work, limit)


def _decontaminate(plan: Planner, work: Work, limit: int) -> Iterator[Leg]:
    for item, _ in _larger_than(work):
        count = len(item["shards"])
        yield Leg(count * SECONDS_TO_OPEN, f"Gathering the matches of {count:,} pieces", "raise `shard_size`")


def _assemble(plan: Planner, work: Work, limit: int) -> Iterator[Leg]:
    """Its last step stores a byte for each document, and a span for each that is left out."""
    for item, _ in _larger_than(work):
        documents = sum(shard["documents"] for source in item["sources"] for shard in source["shards"])
        size = documents + sum(file["size"] for file in item["excluded"].values()) // _NUMBER_BYTES * _SPAN_BYTES
        what = f"Storing the selection of {documents:,} documents"
        yield Leg(2 * size / speeds.HASHING, what, "divide the dataset's sources between two datasets")


def _gate(plan: Planner, work: Work, limit: int) -> Iterator[Leg]:
    for item, _ in _larger_than(work):
        if "dataset" in item and item["train"]["packing"] == "documents":
            record = plan.store.record("dataset", item["dataset"])
            trained = [source["train"] for source in record["sources"]] if record else []
            most = sum(part["documents"] + part["tokens"] // item["train"]["sequence_length"] for part in trained)
            what = f"Listing up to {most:,} sequences for `packing: documents`"
            yield Leg(most / SEQUENCES_A_SECOND, what, "choose another `packing`")


def _larger_than(work: Work, size: float = -1) -> list[tuple[Any, int]]:
    """Items, each with its size."""
    return [(work.items[key], its_size) for key, its_size in work.sizes.items() if its_size > size]


def _time(seconds: float) -> str:
    minutes = math.ceil(seconds / 60)
    return f"{minutes} min" if minutes <= 120 else f"{math.ceil(minutes / 6) / 10:,g} h"


_LEGS: dict[str, Callable[[Planner, Work, int], Iterator[Leg]]] = {
    "download": _download,
    "cut": _cut,
    **dict.fromkeys(["extract", "recheck", "clean", "pretokenize", "sign", "overlap"], _by_piece),
    "score_documents": _score_documents,
    "tokenize_classifier": _by_piece,
    "decontaminate": _decontaminate,
    "assemble": _assemble,
    "gate": _gate,
}
