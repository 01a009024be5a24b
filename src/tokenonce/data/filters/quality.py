"""The `gopher_quality` step: Rae et al. 2021, appendix A."""

from typing import NamedTuple

import numpy as np

from tokenonce.config.cleaning import GopherQuality
from tokenonce.data.filters.punctuation import with_spaces
from tokenonce.data.filters.tokens import Tokens, split_tokens
from tokenonce.data.filters.verdict import Drop, Verdict
from tokenonce.data.words import DIGIT, LETTER

BULLETS = ("-", "•", "‣", "◦", "▪", "●")
ELLIPSES = ("...", "…")


class Counts(NamedTuple):
    tokens: int  # words and punctuation marks
    words: int
    word_characters: int
    alphabetic: int
    stop_words: int  # different ones


def judge_quality(texts: list[str], rules: GopherQuality) -> list[Verdict]:
    tokens = split_tokens([with_spaces(text, rules.spaces) for text in texts])
    is_word = tokens.kinds & (LETTER | DIGIT) > 0
    counts = zip(
        np.diff(tokens.bounds).tolist(),
        tokens.total(is_word).tolist(),
        tokens.total(tokens.lengths * is_word).tolist(),
        tokens.total(tokens.kinds & LETTER > 0).tolist(),
        _stop_words(tokens, rules.stop_words or ()).tolist(),
        strict=True,
    )
    faults = (_fault(text, Counts(*numbers), rules) for text, numbers in zip(texts, counts, strict=True))
    return [Drop(fault) if fault else text for text, fault in zip(texts, faults, strict=True)]


def _stop_words(tokens: Tokens, stop_words: tuple[str, ...]) -> np.ndarray:
    found = np.zeros(len(tokens.bounds) - 1, np.int64)
    for word in set(split_tokens(list(stop_words)).hashes):
        found += np.diff(np.searchsorted(np.flatnonzero(tokens.hashes == word), tokens.bounds)) > 0
    return found


def _fault(text: str, counts: Counts, rules: GopherQuality) -> str | None:
    if counts.words < (rules.min_words or 0):
        return "too few words"
    if counts.words > rules.max_words:
        return "too many words"
    word_length = counts.word_characters / max(counts.words, 1)
    if word_length < (rules.min_word_length or 0):
        return "words too short"
    if rules.max_word_length and word_length > rules.max_word_length:
        return "words too long"
    if min(text.count("#") / counts.tokens, 1) > rules.max_symbols:
        return "too many # signs"
    if min(sum(map(text.count, ELLIPSES)) / counts.tokens, 1) > rules.max_symbols:
        return "too many ellipses"
    considered = counts.tokens if rules.count_punctuation else max(counts.words, 1)
    if counts.alphabetic / considered < (rules.min_alphabetic or 0):
        return "too few words with letters"
    if rules.stop_words and counts.stop_words < rules.min_stop_words:
        return "too few stop words"
    lines = [line.strip() for line in text.splitlines()]
    if sum(line.startswith(BULLETS) for line in lines) / len(lines) > rules.max_bullet_lines:
        return "too many bullet lines"
    if sum(line.endswith(ELLIPSES) for line in lines) / len(lines) > rules.max_ellipsis_lines:
        return "too many lines end in an ellipsis"
    return None
