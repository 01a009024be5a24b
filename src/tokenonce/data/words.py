"""Words and runs of words as 64-bit hashes, for many documents at a time.

Python spends longer on making one word's string than NumPy does on all that is asked about it, so no word becomes a
string. Stored signatures depend on every constant here.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tokenonce.data.nfc import compose

# The kinds of character, as bits. An IDEOGRAPH is also a LETTER, and a word by itself.
SPACE, LETTER, DIGIT, IDEOGRAPH, SYMBOL, PUNCTUATION = (np.uint8(1 << bit) for bit in range(6))
BATCH_CHARACTERS = 1 << 17  # small enough for the processor's cache
MARGIN = 2  # line feeds around a batch's text, so that every character has neighbours to look at

_BASE = 0x9E3779B97F4A7C15
_kinds = np.zeros(0x110000, np.uint8)  # filled in as characters turn up


@dataclass
class Characters:
    codes: np.ndarray
    kinds: np.ndarray
    bounds: np.ndarray  # where each document starts, and the last one ends


@dataclass
class Words:
    hashes: np.ndarray
    bounds: np.ndarray  # each document's first word, and the number of words

    def owners(self) -> np.ndarray:
        """The document of each word."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def room(self) -> np.ndarray:
        """How many words there are from each word to its document's end."""
        return np.repeat(self.bounds[1:], np.diff(self.bounds)) - np.arange(len(self.hashes))


class RollingHash:
    """Hashes any stretch of an array in constant time, by the prefix sums of a polynomial."""

    def __init__(self, values: np.ndarray) -> None:
        usual = len(values) <= 4 * BATCH_CHARACTERS
        powers, self._inverses = _usual_powers() if usual else _powers(len(values))
        self._sums = np.zeros(len(values) + 1, np.uint64)
        np.multiply(values, powers[: len(values)], out=self._sums[1:])
        np.cumsum(self._sums, out=self._sums)

    def hash(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return scramble((self._sums.take(ends) - self._sums.take(starts)) * self._inverses.take(starts))


def scramble(values: np.ndarray) -> np.ndarray:
    """A one-to-one mixing, after which each bit depends on all the others."""
    values = (values ^ (values >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    values = (values ^ (values >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return values ^ (values >> np.uint64(32))


def characters(texts: Sequence[str]) -> Characters:
    joined = "\n" * MARGIN + "\n".join(texts) + "\n" * MARGIN
    codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4")
    kinds = _kinds.take(codes)
    if not kinds.all():
        for code in set(codes[kinds == 0].tolist()):
            _kinds[code] = _kind(chr(code))
        kinds = _kinds.take(codes)
    return Characters(codes, kinds, np.cumsum([MARGIN, *(len(text) + 1 for text in texts)]))


def edges(inside: np.ndarray, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of `inside` starts and ends, given that a new one starts at each of `breaks`."""
    joined = inside[:-1] & inside[1:] & ~breaks[1:]
    return np.flatnonzero(inside[1:] & ~joined) + 1, np.flatnonzero(inside[:-1] & ~joined) + 1


def plain_words(texts: Sequence[str]) -> Words:
    """Runs of letters and digits, without regard to case, spacing, punctuation or Unicode composition."""
    text = characters([compose(text.casefold()) for text in texts])
    breaks = text.kinds & IDEOGRAPH > 0
    breaks[1:] |= breaks[:-1].copy()
    starts, ends = edges(text.kinds & (LETTER | DIGIT) > 0, breaks)
    return Words(RollingHash(text.codes).hash(starts, ends), np.searchsorted(starts, text.bounds))


def word_batches(texts: Sequence[str], overlap: int) -> Iterator[tuple[int, Words]]:
    """The plain words of `texts`, a batch at a time, with the number of the batch's first text.

    A long text comes alone and in parts, each of which repeats the last `overlap` words of the part before.
    """
    for batch in fitting_together(map(len, texts)):
        if len(texts[batch.start]) <= BATCH_CHARACTERS:
            yield batch.start, plain_words(texts[batch])
            continue
        hashes = np.empty(0, np.uint64)
        for part in _parts(texts[batch.start]):
            hashes = np.concatenate([hashes[max(len(hashes) - overlap, 0) :], plain_words([part]).hashes])
            yield batch.start, Words(hashes, np.array([0, len(hashes)]))


def fitting_together(sizes: Iterable[int]) -> Iterator[slice]:
    """Neighbours that fit in BATCH_CHARACTERS together. One that is larger stands alone."""
    start = end = total = 0
    for size in sizes:
        if total + size > BATCH_CHARACTERS and end > start:
            yield slice(start, end)
            start, total = end, 0
        end, total = end + 1, total + size
    if end > start:
        yield slice(start, end)


def _parts(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + BATCH_CHARACTERS
        if end < len(text):
            end = max(text.rfind(space, start, end) for space in " \n\t") + 1 or end
        yield text[start:end]
        start = end


def _kind(character: str) -> np.uint8:
    category = unicodedata.category(character)
    if character.isspace():
        return SPACE
    if category[0] == "L" and unicodedata.name(character, "").startswith(("CJK", "HIRAGANA", "KATAKANA")):
        return LETTER | IDEOGRAPH
    return {"L": LETTER, "M": LETTER, "N": DIGIT, "P": PUNCTUATION}.get(category[0], SYMBOL)


def _powers(count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full(count, _BASE, np.uint64).cumprod(), np.full(count, pow(_BASE, -1, 1 << 64), np.uint64).cumprod()


@cache
def _usual_powers() -> tuple[np.ndarray, np.ndarray]:
    return _powers(4 * BATCH_CHARACTERS)
