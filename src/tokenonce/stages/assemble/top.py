"""Where `top` cuts: the search for the n-th highest score, in passes that take no memory for each document.

Documents with the very score of the cut are ranked by their hash, so that the share is exact and depends on no order.
"""

import math
from dataclasses import dataclass, field

import numpy as np

BITS = 12  # that each pass decides
_HIGHEST, _SIGN = 2**64 - 1, 2**63


@dataclass
class TopSearch:
    """All of it is JSON. Call `add` for each shard and then `end_pass`, until it `is_done`."""

    share: float
    wanted: int | None = None  # of the documents from `low` to `high`. The first pass counts all.
    score: float | None = None  # the lowest that is kept, once that is known
    least_hash: int | None = None  # of those with that score
    low: int = 0
    high: int = _HIGHEST
    bins: dict[str, list[int]] = field(default_factory=dict)  # each one's count, lowest key and highest key

    @property
    def is_done(self) -> bool:
        return self.least_hash is not None

    def add(self, scores: np.ndarray, hashes: np.ndarray) -> None:
        keys = _in_order(scores[~np.isnan(scores)]) if self.score is None else hashes[scores == self.score]
        keys = np.sort(keys[(keys >= np.uint64(self.low)) & (keys <= np.uint64(self.high))])
        shift = max((self.high - self.low).bit_length() - BITS, 0)
        bins, first, counts = np.unique((keys - np.uint64(self.low)) >> np.uint64(shift), True, return_counts=True)
        for number, count, low, high in zip(
            bins.tolist(), counts.tolist(), keys[first].tolist(), keys[first + counts - 1].tolist(), strict=True
        ):
            before = self.bins.get(str(number), [0, low, high])
            self.bins[str(number)] = [before[0] + count, min(before[1], low), max(before[2], high)]

    def end_pass(self) -> None:
        bins, self.bins = sorted(self.bins.values(), key=lambda found: -found[1]), {}
        if not bins:  # no document has a score
            self.least_hash = 0
            return
        wanted = self.wanted or max(math.ceil(round(self.share * sum(count for count, *_ in bins), 6)), 1)
        for count, self.low, self.high in bins:
            if wanted <= count:
                break
            wanted -= count
        self.wanted, takes_all = wanted, wanted == count
        if takes_all or self.low == self.high:
            if self.score is not None:
                self.least_hash = self.low
            else:
                self.score, self.low, self.high = _score_of(self.low), 0, _HIGHEST
                self.least_hash = 0 if takes_all else None


def _in_order(scores: np.ndarray) -> np.ndarray:
    """Whole numbers that sort as the floats do."""
    bits = (scores + 0.0).view(np.uint64)  # -0.0 is 0.0
    return np.where(bits >= np.uint64(_SIGN), ~bits, bits | np.uint64(_SIGN))


def _score_of(key: int) -> float:
    return float(np.uint64(key - _SIGN if key >= _SIGN else _HIGHEST - key).view(np.float64))
