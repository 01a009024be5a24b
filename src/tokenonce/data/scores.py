"""Documents' scores in the store: an array of floats for each piece, by position, with NaN where there is none."""

import math
import sys

import numpy as np

from tokenonce.data.arrays import ArrayWriter, map_array
from tokenonce.store import Store
from tokenonce.store.records import ScoreRange, ScoreSlice, StoredFile

LARGEST = sys.float_info.max  # which stands for infinity, since JSON has none


def write_scores(store: Store, values: np.ndarray) -> StoredFile:
    with ArrayWriter(store, values.dtype) as out:
        out.append(values)
        return out.keep()


def count_scored(values: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isnan(values)))


def shard_scores(store: Store, scores: ScoreSlice, index: np.ndarray) -> np.ndarray:
    """A float64 for each row of a shard's index."""
    values = map_array(store.path(scores["file"]))[scores["start"] :][index["position"]]
    return values.astype(np.float64).clip(-LARGEST, LARGEST)


def is_within(values: np.ndarray, ends: ScoreRange) -> np.ndarray:
    """A column of 32-bit floats holds 0.9 as 0.89999998, which is still the end that the user means."""
    low, high = -math.inf if ends["min"] is None else ends["min"], math.inf if ends["max"] is None else ends["max"]
    within = (low <= values) & (values <= high)
    for end in (low, high) if ends["top"] is None else ():
        if abs(end) < 2**24 and float(str(np.float32(end))) == end:  # but 1e-50 is not 0, nor 3.00000001 3
            within |= values == float(np.float32(end))
    return within
