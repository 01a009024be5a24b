"""Narrowing down the tokens at which a phrase may lie, with arrays alone.

Wherever a phrase occurs, some token covers a chosen byte of it, the *anchor*. Few tokens can do that, so one pass
over the ids rules out nearly all places. From those that are left, the neighbours are followed outwards for as long as
they go on to spell the phrase. Bit N of a state means that a token may end and the next begin before byte N.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenonce.data.phrases.spelling import Spelling

WINDOW_BYTES = 62  # the part of a longer phrase that is sifted for, so that a state fits an integer
WINDOWS = 4  # that are tried
# What it costs to look an id up in a table, and to sift a place, in comparisons of an id with another.
LOOKUP_COST, SIFTING_COST = 10, 250


class _Fits(NamedTuple):
    """Each way in which a token can lie on a window: from which byte to which. It may stick out at either end."""

    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


class _Side(NamedTuple):
    """For going one way from the anchor. Each array has a state for each kind of token."""

    step: int
    first: np.ndarray  # after the anchor's token
    within: np.ndarray  # in which this token goes on
    last: np.ndarray  # in which it reaches the window's end
    done: int  # the state at that end


class Sieve:
    def __init__(self, spelling: Spelling, phrase: bytes, frequencies: np.ndarray) -> None:
        """`frequencies` are the ids' shares of all tokens, roughly. They decide only the speed."""
        offsets = {max(len(phrase) - WINDOW_BYTES, 0) * number // (WINDOWS - 1) for number in range(WINDOWS)}
        windows = {offset: _fits(spelling, phrase[offset : offset + WINDOW_BYTES]) for offset in offsets}
        size = min(len(phrase), WINDOW_BYTES)
        _, offset, anchor = min(
            (_cost(np.unique(fits.ids[(fits.starts <= at) & (at < fits.ends)]), frequencies), offset, at)
            for offset, fits in windows.items()
            for at in range(size)
        )
        self.anchor = offset + anchor  # in the phrase
        ids, starts, ends = windows[offset]
        fitting, kinds = np.unique(ids, return_inverse=True)
        self._kind_of = np.full(len(frequencies), len(fitting), np.min_scalar_type(len(fitting)))
        self._kind_of[fitting] = range(len(fitting))
        self._lengths = np.array([min(len(spelling.tokens[number]), size) for number in fitting] + [0])

        def states(edges: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            by_kind = np.zeros(len(fitting) + 1, np.int64)
            np.bitwise_or.at(by_kind, kinds[chosen], 1 << edges[chosen])
            return by_kind

        covers, inside = (starts <= anchor) & (anchor < ends), (starts > 0) & (ends < size)
        self.anchors = ids[covers]  # the tokens that can cover it
        self._sides = (
            _Side(1, states(ends, covers), states(starts, inside), states(starts, ends == size), 1 << size),
            _Side(-1, states(starts, covers), states(ends, inside), states(ends, starts == 0), 1),
        )

    def sift(self, ids: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Those of the `places` in `ids` that may cover the anchor. A few may pass that do not."""
        for side in self._sides:
            places = np.concatenate([places[:0], *self._passing(side, ids, places)])
        return np.sort(places)

    def _passing(self, side: _Side, ids: np.ndarray, places: np.ndarray) -> Iterator[np.ndarray]:
        states = side.first.take(self._kind_of.take(ids.take(places), mode="clip"))
        is_done, distance = states & side.done != 0, 0
        while len(places):
            yield places[is_done]
            going = np.flatnonzero(~is_done & (states != 0))
            places, states, distance = places[going], states[going], distance + side.step
            kinds = self._kind_of.take(ids.take(places + distance, mode="clip"), mode="clip")
            is_done, states = states & side.last.take(kinds) != 0, states & side.within.take(kinds)
            states = states << self._lengths.take(kinds) if side.step > 0 else states >> self._lengths.take(kinds)


def _cost(anchors: np.ndarray, frequencies: np.ndarray) -> float:
    return min(len(anchors), LOOKUP_COST) + SIFTING_COST * float(frequencies[anchors].sum())


def _fits(spelling: Spelling, window: bytes) -> _Fits:
    size = len(window)
    found = [(number, 0, size) for number, text in enumerate(spelling.tokens) if len(text) >= size and window in text]
    for at in range(1, size):
        found += ((number, 0, at) for number in spelling.ending_with(window[:at]))
        found += ((number, at, size) for number in spelling.starting_with(window[at:]))
        found += ((number, at, end) for end in range(at + 1, size) for number in spelling.spelt(window[at:end]))
    return _Fits(*np.array(found, np.int64).reshape(-1, 3).T)
