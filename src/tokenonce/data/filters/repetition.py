"""The `gopher_repetition` step: Rae et al. 2021, table A1."""

import re
from collections.abc import Iterator

import numpy as np

from tokenonce.config.cleaning import GopherRepetition
from tokenonce.data.filters.lines import repeats
from tokenonce.data.filters.punctuation import with_spaces
from tokenonce.data.filters.tokens import LONGEST, Tokens, split_tokens
from tokenonce.data.filters.verdict import Drop, Verdict
from tokenonce.data.words import RollingHash, scramble

_PARAGRAPH_BREAK = re.compile("\n\n+")
_POSITION = np.uint64((1 << LONGEST.bit_length()) - 1)


def judge_repetition(texts: list[str], rules: GopherRepetition) -> list[Verdict]:
    verdicts = [_judge_lines(text, rules) for text in texts]
    top_limits, repeat_limits = (
        dict(enumerate(rules.top_ngrams or (), 2)),
        dict(enumerate(rules.repeated_ngrams or (), 5)),
    )
    left = [number for number, verdict in enumerate(verdicts) if isinstance(verdict, str)]
    if not left or not (top_limits or repeat_limits):
        return verdicts
    tokens = split_tokens([with_spaces(texts[number], rules.spaces) for number in left])
    sizes = np.array([len(texts[number]) for number in left])
    owners, before = tokens.owners(), np.concatenate([[0], tokens.lengths.cumsum()])

    def drop(characters: np.ndarray, limit: float, reason: str) -> None:
        for number in np.flatnonzero(np.minimum(characters / sizes, 1) > limit):
            if isinstance(verdicts[left[number]], str):
                verdicts[left[number]] = Drop(reason)

    for n, starts, is_first in _recurring(tokens, owners, max([*top_limits, *repeat_limits])):
        if n in top_limits:
            drop(_in_commonest(n, starts, is_first, tokens, owners, before), top_limits[n], f"one {n}-gram dominates")
        if n in repeat_limits:
            drop(_in_repeats(n, starts[~is_first], tokens, owners, before), repeat_limits[n], f"repeated {n}-grams")
    return verdicts


def _judge_lines(text: str, rules: GopherRepetition) -> Verdict:
    for name, parts, most, most_characters in (
        ("paragraphs", _PARAGRAPH_BREAK.split(text.strip()), rules.paragraphs, rules.paragraph_characters),
        ("lines", list(filter(None, text.split("\n"))), rules.lines, rules.line_characters),
    ):
        count, characters = repeats(parts)
        if count / len(parts) > most or characters / len(text) > most_characters:
            return Drop(f"repeated {name}")
    return text


def _recurring(tokens: Tokens, owners: np.ndarray, longest: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each n from 2: the starts of n-grams that their document holds twice, like with like, and which come first.

    Only an n-gram whose beginning recurs can recur, so each round sorts fewer than the last.
    """
    rolling, room = RollingHash(tokens.hashes), tokens.room()
    salts = scramble(owners.astype(np.uint64))
    starts = np.arange(len(owners))
    for n in range(2, longest + 1):
        starts = starts[room[starts] >= n]
        # The position rides in the hash's low bits, since sorting is several times faster than argsort.
        keys = np.sort((rolling.hash(starts, starts + n) ^ salts[starts]) & ~_POSITION | starts.astype(np.uint64))
        same = np.zeros(len(keys) + 1, bool)
        same[1:-1] = keys[1:] ^ keys[:-1] <= _POSITION
        recurs = same[:-1] | same[1:]
        starts = (keys[recurs] & _POSITION).astype(np.int64)
        yield n, starts, ~same[:-1][recurs]


def _in_commonest(
    n: int, starts: np.ndarray, is_first: np.ndarray, tokens: Tokens, owners: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """Each document's characters in its commonest n-gram, which on a tie is the earliest."""
    counts = np.ones(len(owners) + 1, np.int64)
    firsts = np.flatnonzero(is_first)
    counts[starts[firsts]] = np.diff(firsts, append=len(starts))
    best = np.maximum.reduceat(counts * len(counts) + np.arange(len(counts))[::-1], tokens.bounds[:-1])
    count, start = best // len(counts), len(owners) - best % len(counts)
    length = before[np.minimum(start + n, len(owners))] - before[start] + n - 1
    return np.where(np.diff(tokens.bounds) >= n, count * length, 0)


def _in_repeats(n: int, starts: np.ndarray, tokens: Tokens, owners: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Each document's characters in n-grams that repeat an earlier one, laid end to end so that none counts twice."""
    starts = np.sort(starts)
    passage = np.maximum.accumulate(np.where(np.diff(starts, prepend=-2) > 1, starts, 0))
    starts = starts[(starts - passage) % n == 0]
    starts = starts[np.diff(starts, prepend=-n) >= n]
    return np.bincount(owners[starts], before[starts + n] - before[starts], len(tokens.bounds) - 1)
