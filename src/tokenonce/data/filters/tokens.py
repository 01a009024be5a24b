"""Words and punctuation marks, as Gopher's rules count them.

The paper does not say what a word is. FineWeb's run of its rules used spaCy, so this splits in much the same places:
marks come off both ends of what stands between spaces, and some come out of its middle.
"""

from dataclasses import dataclass

import numpy as np

from tokenonce.data.words import (
    DIGIT,
    IDEOGRAPH,
    LETTER,
    PUNCTUATION,
    SPACE,
    SYMBOL,
    Characters,
    RollingHash,
    Words,
    characters,
    edges,
)

LONGEST = 5_000_000  # characters in a document, each of which takes up to 130 bytes while it is judged


@dataclass
class Tokens(Words):
    lengths: np.ndarray
    kinds: np.ndarray  # those of all of a token's characters

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each document of a value for each token."""
        return np.diff(np.concatenate([[0], values.cumsum()])[self.bounds])


def split_tokens(texts: list[str]) -> Tokens:
    text = characters(texts)
    starts, ends = edges(text.kinds != SPACE, _breaks(text))
    kinds = np.bitwise_or.reduceat(text.kinds, starts)
    return Tokens(
        RollingHash(text.codes).hash(starts, ends), np.searchsorted(starts, text.bounds), ends - starts, kinds
    )


def _breaks(text: Characters) -> np.ndarray:
    """Where a token starts although no space comes before it."""
    at = np.flatnonzero(text.kinds & (PUNCTUATION | SYMBOL))
    mark, before, after = text.codes[at], text.kinds[at - 1], text.kinds[at + 1]
    ascii_mark = np.minimum(mark, 128)

    def among(marks: str) -> np.ndarray:
        table = np.zeros(129, bool)
        table[list(marks.encode())] = True
        return table[ascii_mark]

    dot = mark == ord(".")
    after_dot = dot & (text.codes[at - 1] == ord("."))
    dots = after_dot | (dot & (text.codes[at + 1] == ord(".")))
    initial = (before == LETTER) & (text.kinds[at - 2] != LETTER)  # as in "J. Smith" and "e.g."
    loose = among(",:;!?()[]{}<>_#*&'\"`") | (mark > 127) | dots
    opening = _touching(at, loose | among("$%=+"), before == SPACE)
    closing_marks = loose | (dot & ~initial) | (among("%+$") & (before == DIGIT))
    closing = _touching(-at[::-1], closing_marks[::-1], after[::-1] == SPACE)[::-1]
    in_word = (before & (LETTER | DIGIT) > 0) & (after & LETTER > 0)
    parting = in_word & (among("-~,:<>=/") | np.isin(mark, [ord("–"), ord("—")]))
    alone = opening | closing | dots | parting | (among("-+*^") & (before == DIGIT) & (after == DIGIT))

    breaks = text.kinds & IDEOGRAPH > 0
    breaks[1:] |= breaks[:-1].copy()
    breaks[at[alone]] = breaks[at[alone] + 1] = True
    breaks[at[in_word & np.isin(mark, [ord("'"), ord("’")])]] = True
    breaks[at[after_dot]] = False
    return breaks


def _touching(at: np.ndarray, chosen: np.ndarray, at_edge: np.ndarray) -> np.ndarray:
    """Of the chosen marks, those in an unbroken row whose first is at an edge."""
    follows = np.zeros(len(at), bool)
    follows[1:] = chosen[:-1] & (np.diff(at) == 1)
    first = np.maximum.accumulate(np.where(follows, 0, np.arange(len(at))))
    return chosen & at_edge[first]
