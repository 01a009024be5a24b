"""Which of a shard's documents a dataset's `where` leaves out."""

from typing import TypedDict

import numpy as np

from tokenonce.data.scores import is_within, shard_scores
from tokenonce.store import Store
from tokenonce.store.damage import check
from tokenonce.store.records import AppliedRange, ScoreRange, ScoreSlice


class Condition(TypedDict):
    range: ScoreRange
    scores: list[ScoreSlice | None]  # for each shard. None where it does not apply.


def scores_of(store: Store, condition: Condition, shard: int, index: np.ndarray) -> np.ndarray | None:
    if (scores := condition["scores"][shard]) is None:
        return None
    check(store, scores["file"])
    return shard_scores(store, scores, index)


def judge(
    store: Store, conditions: list[Condition], ranges: list[AppliedRange], shard: int, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which documents lie outside a range, and which lack a score. `ranges` take note of the scores that occur."""
    outside, unscored = np.zeros((2, len(index)), bool)
    for condition, applied in zip(conditions, ranges, strict=True):
        if (values := scores_of(store, condition, shard, index)) is None:
            continue
        unscored |= np.isnan(values)
        outside |= ~is_within(values, applied)
        if applied["least_hash"]:
            outside |= (values == applied["min"]) & (index["hash"] < np.uint64(applied["least_hash"]))
        if len(known := values[~np.isnan(values)]):
            seen = [*applied["seen"], float(known.min()), float(known.max())]
            applied["seen"] = [min(seen), max(seen)]
    return outside, unscored
