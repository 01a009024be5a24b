"""Which documents of a source validate: those whose hash lies below a threshold."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Split:
    threshold: int = 0  # hashes below it validate
    divide_at: int | None = None  # for a source of one document: its tokens from here on validate


def choose_split(documents: Iterable[tuple[np.ndarray, np.ndarray]], fraction: float, budget: int | None) -> Split:
    """`documents` gives hashes and lengths, shard by shard. Memory is bounded by `budget`, the most tokens to hold."""
    if not fraction:
        return Split()
    threshold, lowest, highest, length = int(fraction * 2**64), 2**64, -1, 0
    held_hashes, held_lengths = np.empty(0, np.uint64), np.empty(0, np.int64)
    for hashes, lengths in documents:
        if not len(hashes):
            continue
        lowest, highest, length = min(lowest, int(hashes.min())), max(highest, int(hashes.max())), int(lengths[0])
        if budget is not None:
            below = hashes < np.uint64(threshold)
            held_hashes = np.concatenate([held_hashes, hashes[below]])
            held_lengths = np.concatenate([held_lengths, lengths[below]])
            if held_lengths.sum() > budget:
                order = np.argsort(held_hashes)
                fitting = order[: np.searchsorted(np.cumsum(held_lengths[order]), budget, side="right")]
                threshold = int(held_hashes[order[len(fitting)]])
                held_hashes, held_lengths = held_hashes[fitting], held_lengths[fitting]
    if lowest == highest and length > 1:
        # Two tokens are the fewest that give a loss.
        held = max(min(round(length * fraction), length if budget is None else budget), 2)
        return Split(divide_at=max(length - held, 1))
    # Something always validates, and something always trains.
    return Split(max(min(threshold, highest), lowest + 1)) if highest >= 0 else Split()
