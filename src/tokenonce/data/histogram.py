"""Round edges for a histogram of numbers whose scale is not known in advance."""

import bisect
import math

import numpy as np

MOST_BINS = 20
LONG_TAILS = 4  # times the range of the middle 98%, beyond which each tail gets one bin
CROWDED = 0.5  # of all numbers in the even bin that is nearest to 0, beyond which bins widen as they leave it


def bin_edges(sample: np.ndarray, lowest: float, highest: float) -> list[float]:
    """From `lowest` or below to `highest` or above. `sample` is finite, and has some of the numbers between them."""
    edges = _even_edges(sample, lowest, highest)
    shares = np.bincount(bins_of(sample, edges), minlength=len(edges) - 1) / len(sample)
    if lowest >= 0 and shares[0] > CROWDED:
        return _widening_edges(sample, lowest, highest) or edges
    if highest <= 0 and shares[np.searchsorted(edges[1:-1], 0) :].sum() > CROWDED:
        return [0 - edge for edge in reversed(_widening_edges(-sample, -highest, -lowest))] or edges
    return edges


def _widening_edges(sample: np.ndarray, lowest: float, highest: float) -> list[float]:
    """Such as 0, 1, 2, 5, 10, 20. There are none for numbers that are all of about one size."""
    sizes = sample[(sample > 1e-300) & (sample < 1e300)]
    if not len(sizes):
        return []
    low, high = float(np.quantile(sizes, 0.01, method="lower")), float(sizes.max())
    if high <= MOST_BINS * low:
        return []
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    for factors in ((1, 2, 5), (1, 3), (1,)):
        edges = [float(f"{factor}e{power}") for power in powers for factor in factors]
        edges = edges[bisect.bisect_right(edges, low) - 1 : bisect.bisect_left(edges, high) + 1]
        if len(edges) <= MOST_BINS + 1:
            break
    return _with_tails(edges[:: math.ceil(len(edges) / (MOST_BINS + 1))], lowest, highest)


def _even_edges(sample: np.ndarray, lowest: float, highest: float) -> list[float]:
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
    return _with_tails(edges, lowest, highest)


def _with_tails(edges: list[float], lowest: float, highest: float) -> list[float]:
    return [lowest] * (lowest < edges[0]) + edges + [highest] * (highest > edges[-1])


def bins_of(values: np.ndarray, edges: list[float]) -> np.ndarray:
    """A bin holds its lower edge, and the outer bins all that lies beyond them."""
    return np.searchsorted(edges[1:-1], values, "right")
