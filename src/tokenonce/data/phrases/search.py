"""Every place in a shard at which one of some phrases lies. A shard is read a block at a time."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tokenonce.data.dataset import Dataset, Span
from tokenonce.data.phrases.sieve import LOOKUP_COST, Sieve
from tokenonce.data.phrases.spelling import BARRIER, Spelling

BLOCK_TOKENS = 1 << 20
CACHED_TOKENS = 1 << 17  # so many stay in the processor's cache while they are gone over several times
SAMPLED_SHARDS, SAMPLED_TOKENS = 16, 1 << 15


class Occurrence(NamedTuple):
    span: Span  # the tokens that hold any of the phrase
    phrase: int  # its number


class Search:
    def __init__(self, dataset: Dataset, spelling: Spelling, phrases: Sequence[bytes]) -> None:
        """`phrases` are as `spelling` spells them, and none is empty."""
        self._dataset, self._spelling, self._phrases = dataset, spelling, phrases
        self._tokens = [*spelling.tokens, BARRIER]  # the last stands for any id that a damaged file may hold
        frequencies = _frequencies(dataset, len(self._tokens))
        self._sieves = [Sieve(spelling, phrase, frequencies) for phrase in phrases]
        self._is_anchor = np.zeros(len(self._tokens), bool)
        for sieve in self._sieves:
            self._is_anchor[sieve.anchors] = True
        self._anchors = np.flatnonzero(self._is_anchor).tolist()

    def occurrences(self, shard: int) -> Iterator[Occurrence]:
        """In the order of their documents."""
        count, margin = self._dataset.shards[shard]["tokens"], max(map(len, self._phrases)) + 1
        for start in range(0, count, BLOCK_TOKENS):
            first, end = max(start - margin, 0), min(start + BLOCK_TOKENS, count)
            ids = self._dataset.ids(shard, first, end + margin)
            places = self._anchors_in(ids[start - first : end - first]) + (start - first)
            found = (self._confirmed(number, ids, places, shard, first) for number in range(len(self._phrases)))
            yield from heapq.merge(*found)

    def _anchors_in(self, ids: np.ndarray) -> np.ndarray:
        flags = np.zeros(len(ids), bool)
        for at in range(0, len(ids), CACHED_TOKENS):
            part, found = ids[at : at + CACHED_TOKENS], flags[at : at + CACHED_TOKENS]
            if len(self._anchors) < LOOKUP_COST:
                for anchor in self._anchors:
                    found |= part == anchor
            else:
                self._is_anchor.take(part, out=found, mode="clip")
        return np.flatnonzero(flags)

    def _confirmed(
        self, number: int, ids: np.ndarray, places: np.ndarray, shard: int, offset: int
    ) -> Iterator[Occurrence]:
        phrase, sieve = self._phrases[number], self._sieves[number]
        for place in sieve.sift(ids, places).tolist():
            for first, last in self._around(ids, place, phrase, sieve.anchor):
                yield Occurrence(Span(shard, offset + first, offset + last + 1), number)

    def _around(self, ids: np.ndarray, place: int, phrase: bytes, anchor: int) -> Iterator[tuple[int, int]]:
        """The first and last token of each occurrence whose anchor lies in the token at `place`."""
        own = self._text(ids, place)
        for start in range(anchor, anchor - len(own), -1):  # of that token, in the phrase
            if own[max(-start, 0) : len(phrase) - start] == phrase[max(start, 0) : start + len(own)]:
                first = self._reach(ids, place, -1, phrase[: max(start, 0)])
                last = self._reach(ids, place, 1, phrase[start + len(own) :])
                if first is not None and last is not None and not self._opens_with_added(ids, place, phrase, start):
                    yield first, last

    def _reach(self, ids: np.ndarray, place: int, step: int, rest: bytes) -> int | None:
        """The furthest token that it takes to spell `rest` on one side of `place`, if they do spell it."""
        rest = rest[::step]
        while rest:
            place += step
            if not 0 <= place < len(ids) or not rest.startswith((text := self._text(ids, place)[::step])[: len(rest)]):
                return None
            rest = rest[len(text) :]
        return place

    def _opens_with_added(self, ids: np.ndarray, place: int, phrase: bytes, start: int) -> bool:
        """Whether the phrase's first byte is only the space that the tokenizer puts before each document."""
        if not (self._spelling.adds_space and phrase.startswith(b" ")):
            return False
        while start > 0:
            place -= 1
            start -= len(self._text(ids, place))
        return start == 0 and (place == 0 or self._text(ids, place - 1).endswith(BARRIER))

    def _text(self, ids: np.ndarray, place: int) -> bytes:
        return self._tokens[min(ids.item(place), len(self._tokens) - 1)]


def _frequencies(dataset: Dataset, size: int) -> np.ndarray:
    counts = np.full(size, 0.01)  # so that, of two sets of tokens that the sample lacks, the smaller counts as rarer
    for shard in range(0, len(dataset.shards), -(-len(dataset.shards) // SAMPLED_SHARDS) or 1):
        counts += np.bincount(np.minimum(dataset.ids(shard, 0, SAMPLED_TOKENS), size - 1, dtype=np.int64), None, size)
    return np.divide(counts, counts.sum(), out=counts)
