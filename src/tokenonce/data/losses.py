"""What a dataset's source has lost for each reason, in documents, bytes of text and tokens."""

from collections.abc import Mapping
from typing import Literal, TypedDict

import numpy as np

from tokenonce.data.dataset import Dataset, Fate
from tokenonce.data.draw import spread_out
from tokenonce.data.drops import DocumentCounts
from tokenonce.store.records import SPLITS, DatasetSource

Measure = Literal["bytes", "tokens"]
MEASURES: tuple[Measure, ...] = ("bytes", "tokens")
# The reasons for which a dataset leaves out documents that have been tokenized.
FATES = {fate.name.lower(): fate for fate in Fate if fate > Fate.DIVIDED}


class Loss(TypedDict):
    documents: int
    bytes: int | None  # None where that is not known
    tokens: int | None
    estimated: list[Measure]


class Losses(TypedDict):
    lost: dict[str, Loss]  # by reason
    trimmed: Loss | None


def source_losses(dataset: Dataset, source: int, counts: DocumentCounts) -> Losses:
    shards = [shard for shard in dataset.shards if shard["source"] == source]
    stored = {measure: sum(shard[measure] for shard in shards) for measure in MEASURES}
    early = cleaning_losses(counts, stored["tokens"] / stored["bytes"] if stored["bytes"] else None)
    late = _late_losses(dataset, dataset.sources[source], [shard["number"] for shard in shards], stored)
    return {**early, "lost": early["lost"] | late}


def cleaning_losses(counts: DocumentCounts, tokens_per_byte: float | None = None) -> Losses:
    """This text was never tokenized, so its tokens are estimated from those of the text that was."""

    def loss(documents: int, size: int | None, estimated: list[Measure]) -> Loss:
        if size is None or tokens_per_byte is None:
            return {"documents": documents, "bytes": size, "tokens": None, "estimated": estimated}
        tokens = round(size * tokens_per_byte)
        return {"documents": documents, "bytes": size, "tokens": tokens, "estimated": [*estimated, "tokens"]}

    lost = {reason: loss(documents, None, []) for reason, documents in counts["dropped"].items()}
    for reason, known in counts.get("measured", {}).items():
        documents = counts["dropped"][reason]
        size = known["bytes"] * documents // known["documents"]
        lost[reason] = loss(documents, size, ["bytes"] if known["documents"] < documents else [])
    trimmed = counts.get("trimmed_bytes", 0)
    return {"lost": lost, "trimmed": loss(0, trimmed, []) if trimmed > 0 else None}


def _late_losses(
    dataset: Dataset, source: DatasetSource, shards: list[int], stored: Mapping[Measure, int]
) -> dict[str, Loss]:
    """Their sum is known from the record. Only to share it out among several reasons are any shards read."""
    counts = {"duplicate": source["duplicates"], "contaminated": source["contaminated"]}
    counts |= {"unselected": source.get("unselected", 0), "unscored": source.get("unscored", 0)}
    counts["refused"] = source.get("refused", 0)
    counts = {reason: documents for reason, documents in counts.items() if documents}
    read = spread_out(shards) if len(counts) > 1 else []
    seen = {name: np.zeros(len(Fate)) for name in ("documents", *MEASURES)}
    for shard in read:
        fates, index = dataset.fates(shard), dataset.index(shard)
        sizes = {"documents": None, "bytes": index["bytes"], "tokens": np.diff(index["end"].astype(int), prepend=0)}
        for name, of_each in sizes.items():
            seen[name] += np.bincount(fates, of_each, len(Fate))
    estimated = list(MEASURES) if 0 < len(read) < len(shards) else []
    lost = {reason: Loss(documents=n, bytes=0, tokens=0, estimated=estimated) for reason, n in counts.items()}
    for measure in MEASURES:
        total, met = stored[measure] - sum(source[split][measure] for split in SPLITS), seen["documents"]
        means = np.where(met, seen[measure] / np.maximum(met, 1), total / max(sum(counts.values()), 1))
        shares = {reason: documents * means[FATES[reason]] for reason, documents in counts.items()}
        for reason, share in shares.items():
            lost[reason][measure] = round(total * share / (sum(shares.values()) or 1))
    return lost


def added_up(losses: list[Loss]) -> Loss:
    """Reasons whose size is not known add documents alone."""
    total = Loss(documents=sum(loss["documents"] for loss in losses), bytes=None, tokens=None, estimated=[])
    for measure in MEASURES:
        if known := [size for loss in losses if (size := loss[measure]) is not None]:
            total[measure] = sum(known)
        if any(measure in loss["estimated"] for loss in losses):
            total["estimated"].append(measure)
    return total
