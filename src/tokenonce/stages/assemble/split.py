"""Which documents of a source validate: those whose hash lies below a threshold."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    threshold: int = 0  # hashes below it validate
    divide_at: int | None = None  # for a source of one document: its tokens from here on validate


@dataclass
class Search:
    """For a source's split, shard by shard. All of it is JSON, and its size is bounded by `budget`."""

    fraction: float
    budget: int | None  # the most tokens to hold out
    threshold: int = 2**64  # as far as the budget has lowered it
    lowest: int = 2**64
    highest: int = -1
    length: int = 0  # of one document
    held_hashes: list[int] = field(default_factory=list)  # of the documents below the threshold
    held_lengths: list[int] = field(default_factory=list)
    held_tokens: int = 0

    def __post_init__(self) -> None:
        self.threshold = min(self.threshold, int(self.fraction * 2**64))

    def add(self, hashes: np.ndarray, lengths: np.ndarray) -> None:
        if not len(hashes):
            return
        self.lowest, self.highest = min(self.lowest, int(hashes.min())), max(self.highest, int(hashes.max()))
        self.length = int(lengths[0])
        if self.budget is not None:
            below = hashes < np.uint64(self.threshold)
            self.held_hashes += hashes[below].tolist()
            self.held_lengths += lengths[below].tolist()
            self.held_tokens += int(lengths[below].sum())
            if self.held_tokens > 2 * self.budget:  # not as soon as it is exceeded, which would sort for each shard
                self._keep_to(self.budget)

    def split(self, may_divide: bool = True) -> Split:
        if self.highest < 0 or (self.lowest == self.highest and not may_divide):
            return Split()
        if self.lowest == self.highest and self.length > 1:
            # Two tokens are the fewest that give a loss.
            held = max(min(round(self.length * self.fraction), self.length if self.budget is None else self.budget), 2)
            return Split(divide_at=max(self.length - held, 1))
        if self.budget is not None and self.held_tokens > self.budget:
            self._keep_to(self.budget)
        # Something always validates, and something always trains.
        return Split(max(min(self.threshold, self.highest), self.lowest + 1))

    def _keep_to(self, budget: int) -> None:
        hashes, lengths = np.array(self.held_hashes, np.uint64), np.array(self.held_lengths, np.int64)
        order = np.argsort(hashes)
        fitting = order[: np.searchsorted(np.cumsum(lengths[order]), budget, side="right")]
        self.threshold = int(hashes[order[len(fitting)]])
        self.held_hashes, self.held_lengths = hashes[fitting].tolist(), lengths[fitting].tolist()
        self.held_tokens = sum(self.held_lengths)
