"""How a score is spread over a source's documents, and some of them from each side of a threshold.

Duplicates are left out, as they are before `where` applies. Memory does not grow with the number of documents.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.data.dataset import Dataset, Fate
from tokenonce.data.draw import Draw
from tokenonce.data.histogram import bin_edges, bins_of
from tokenonce.data.scores import LARGEST, is_within, shard_scores
from tokenonce.store.damage import missing
from tokenonce.store.keys import file_sha256
from tokenonce.store.records import AppliedRange, ScoreRange, ScoreSlice

MOST_SAMPLED = 1 << 20  # scores, for the percentiles
PERCENTILES = (1, 10, 50, 90, 99)
BELOW, WITHIN, ABOVE = range(3)


class Threshold(ScoreRange):
    least_hash: NotRequired[int]  # under `top`, of the documents that are kept with the very score `min`


class Example(TypedDict):
    shard: int
    row: int
    score: float


class Side(TypedDict):
    side: str  # below, within or above
    documents: int
    tokens: int
    bytes: int
    examples: list[Example]


Bin = TypedDict("Bin", {"from": float, "to": float, "documents": int, "within": int})


class Spread(TypedDict):
    documents: int  # that have the score
    unscored: int
    figures: dict[str, float]  # the lowest, some percentiles and the highest
    threshold: Threshold | None  # None only if no document has the score
    histogram: list[Bin]
    sides: list[Side]


@dataclass
class ScoredShards:
    dataset: Dataset
    slices: Mapping[int, ScoreSlice]  # by the shard's number
    _sound: set[str] = field(default_factory=set, init=False)  # the files that have been hashed

    def spread(self, threshold: Threshold | None, count: int, seed: str, near: float = math.inf) -> Spread:
        """Without a threshold, the median is one. Examples lie no further than `near` from it."""
        found = Spread(documents=0, unscored=0, figures={}, threshold=None, histogram=[], sides=[])
        sample, lowest, highest = self._survey(found)
        if not len(sample):
            return found
        percentiles = np.percentile(sample, PERCENTILES, method="inverted_cdf").tolist()
        found["figures"] = {"min": lowest, **{f"p{p}": v for p, v in zip(PERCENTILES, percentiles, strict=True)}}
        found["figures"]["max"] = highest
        if threshold is None:  # where most share the lowest score, the next one parts them from the rest
            above_lowest = float(sample[sample > lowest].min(initial=highest))
            threshold = {"min": max(found["figures"]["p50"], above_lowest), "max": None, "top": None}
        found["threshold"] = threshold
        finite = sample[abs(sample) < LARGEST]
        edges = bin_edges(finite if len(finite) else sample, lowest, highest)
        self._divide(found, threshold, edges, [Draw(count, seed + side) for side in "<=>"], near)
        return found

    def scores(self, shard: int) -> np.ndarray:
        """For each row of its index."""
        store, file = self.dataset.store, self.slices[shard]["file"]
        if not store.holds(file):
            raise missing(store, file)
        if file["sha256"] not in self._sound and file_sha256(store.path(file)) != file["sha256"]:
            raise UserError(f"{store.path(file)} is damaged. Run `tokenonce verify --set-aside`, and then snakemake.")
        self._sound.add(file["sha256"])
        return shard_scores(store, self.slices[shard], self.dataset.index(shard))

    def _survey(self, found: Spread) -> tuple[np.ndarray, float, float]:
        """Count the documents. Gives scores at even distances, and the lowest and highest of all."""
        stride = -(-sum(self.dataset.shards[shard]["documents"] for shard in self.slices) // MOST_SAMPLED)
        sample, lowest, highest = [np.empty(0)], math.inf, -math.inf
        for shard in self.slices:
            values = self.scores(shard)[self.dataset.fates(shard) != Fate.DUPLICATE]
            known = values[~np.isnan(values)]
            sample.append(known[-found["documents"] % stride :: stride].copy())
            found["unscored"] += len(values) - len(known)
            found["documents"] += len(known)
            lowest, highest = float(known.min(initial=lowest)), float(known.max(initial=highest))
        return np.concatenate(sample), lowest, highest

    def _divide(
        self, found: Spread, threshold: Threshold, edges: list[float], draws: list[Draw[int]], near: float
    ) -> None:
        bins, amounts = np.zeros((2, len(edges) - 1), np.int64), np.zeros((3, 3), np.int64)
        for shard in self.slices:
            index = self.dataset.index(shard)
            tokens = np.diff(index["end"].astype(np.int64), prepend=0)
            for side, (rows, values) in enumerate(self._sides(shard, threshold)):
                bins[int(side == WITHIN)] += np.bincount(bins_of(values, edges), minlength=len(edges) - 1)
                amounts[side] += len(rows), tokens[rows].sum(), index["bytes"][rows].sum(dtype=np.int64)
                draws[side].offer(shard, int(_is_near(values, threshold, near).sum()))
        for start, end, outside, within in zip(edges, edges[1:], *bins.tolist(), strict=False):
            found["histogram"].append({"from": start, "to": end, "documents": outside + within, "within": within})
        for side, name in enumerate(("below", "within", "above")):
            if (threshold["min"], 0, threshold["max"])[side] is not None:
                documents, tokens, size = amounts[side].tolist()
                examples = sorted(self._examples(draws[side], side, threshold, near), key=lambda one: one["score"])
                found["sides"].append(
                    Side(side=name, documents=documents, tokens=tokens, bytes=size, examples=examples)
                )

    def _examples(self, draw: Draw[int], side: int, threshold: Threshold, near: float) -> Iterator[Example]:
        for shard, numbers in draw.drawn():
            rows, values = self._sides(shard, threshold)[side]
            for at in np.flatnonzero(_is_near(values, threshold, near))[numbers]:
                yield {"shard": shard, "row": int(rows[at]), "score": float(values[at])}

    def _sides(self, shard: int, threshold: Threshold) -> list[tuple[np.ndarray, np.ndarray]]:
        """The rows and scores that are BELOW, WITHIN and ABOVE."""
        values = self.scores(shard)
        within = is_within(values, threshold)
        if least_hash := threshold.get("least_hash"):
            within &= (values != threshold["min"]) | (self.dataset.index(shard)["hash"] >= np.uint64(least_hash))
        above = values > (math.inf if threshold["max"] is None else threshold["max"])
        sides = np.select([within, above], [WITHIN, ABOVE], BELOW)
        counted = ~np.isnan(values) & (self.dataset.fates(shard) != Fate.DUPLICATE)
        rows_of_sides = (np.flatnonzero(counted & (sides == side)) for side in (BELOW, WITHIN, ABOVE))
        return [(rows, values[rows]) for rows in rows_of_sides]


def _is_near(values: np.ndarray, threshold: Threshold, near: float) -> np.ndarray:
    ends = [end for end in (threshold["min"], threshold["max"]) if end is not None]
    return np.any([(end - near <= values) & (values <= end + near) for end in ends], axis=0)


def threshold_of(applied: AppliedRange) -> Threshold:
    threshold: Threshold = {"min": applied["min"], "max": applied["max"], "top": applied["top"]}
    return {**threshold, "least_hash": applied["least_hash"]} if applied["least_hash"] else threshold


def default_text(spread: Spread) -> str:
    """What the threshold is, where none was given."""
    is_median = not spread["threshold"] or spread["threshold"]["min"] == spread["figures"]["p50"]
    return "median" if is_median else "second-lowest score"


def side_text(side: str, threshold: Threshold) -> str:
    low, high = threshold["min"], threshold["max"]
    if side == "below":
        return f"{'up to' if threshold.get('least_hash') else 'below'} {low:.6g}"
    if side == "above":
        return f"above {high:.6g}"
    if low is not None and high is not None:
        return f"from {low:.6g} to {high:.6g}"
    share = f" (the dataset's top {threshold['top'] * 100:.4g}%)" if threshold["top"] else ""
    return f"{high:.6g} or less" if low is None else f"{low:.6g} or more{share}"
