"""Round edges for a histogram of numbers whose scale is not known in advance."""

import math

import numpy as np

MOST_BINS = 20
LONG_TAILS = 4  # times the range of the middle 98%, beyond which each tail gets one bin


def bin_edges(sample: np.ndarray, lowest: float, highest: float) -> list[float]:
    """From `lowest` or below to `highest` or above. `sample` is finite, and has some of the numbers between them."""
    low, high = np.quantile(sample, [0.01, 0.99], method="nearest").tolist()
    if low == high or highest / LONG_TAILS - lowest / LONG_TAILS < high - low:
        low, high = lowest, highest
    is_whole, least = bool((sample == sample.round()).all()), high / MOST_BINS - low / MOST_BINS
    if least < max(abs(low), abs(high), 1e-290) * 1e-12 or max(abs(low), abs(high)) > 1e300:
        return [lowest, highest]
    power = math.floor(math.log10(max(least, is_whole)))
    step = next(factor * 10.0**power for factor in (1, 2, 5, 10) if factor * 10.0**power >= least)
    # The highest of whole numbers has a bin to itself like the others.
    last = math.floor(high / step) + 1 if is_whole else math.ceil(high / step)
    edges = [round(number * step, -power) for number in range(math.floor(low / step), last + 1)]
    return [lowest] * (lowest < edges[0]) + edges + [highest] * (highest > edges[-1])


def bins_of(values: np.ndarray, edges: list[float]) -> np.ndarray:
    """A bin holds its lower edge, and the outer bins all that lies beyond them."""
    return np.searchsorted(edges[1:-1], values, "right")
