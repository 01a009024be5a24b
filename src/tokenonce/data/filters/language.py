"""The `language` step. CLD2's model is compiled into its wheel, so nothing is downloaded or loaded."""

import re
from collections import Counter
from collections.abc import Sequence

import pycld2

from tokenonce.data.filters.verdict import Drop, Verdict

SAMPLES, SAMPLE_CHARACTERS = 8, 400  # a longer document is judged by this much, spread evenly over it
ISO_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh"}  # where CLD2's own differ
UNKNOWN = "un"
# Of the words of prose, a language's commonest make up at least the first share. Each counts for no more than the
# second, so that a word which another language has too decides nothing.
COMMON_SHARE, ONE_WORDS_SHARE = 0.15, 0.025
_CLD2_CODES = {"he": "iw", "jv": "jw"}
_AROUND_WORDS = '.,:;!?()"“”«»،؛؟۔।'
# CLD2 raises an error for control characters and non-characters.
_REFUSED = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff\U0001fffe-\U0010ffff]")


def judge_language(
    text: str,
    language: str,
    min_share: float,
    hint: bool = False,
    also: Sequence[str] = (),
    common_words: Sequence[str] = (),
) -> Verdict:
    def is_enough(shares: dict[str, float]) -> bool:
        return sum(share for code, share in shares.items() if code == language or code in also) >= min_share

    sample = _sample(text)
    shares = language_shares(sample)
    if (
        is_enough(shares)
        or (hint and is_enough(language_shares(sample, expected=language)))
        or (common_words and _share_of(common_words, sample) >= COMMON_SHARE * min_share)
    ):
        return text
    likeliest = max(shares, key=shares.__getitem__)
    return Drop({UNKNOWN: "not recognised", language: "mixed languages"}.get(likeliest, f"looks like {likeliest}"))


def language_shares(text: str, expected: str | None = None) -> dict[str, float]:
    hints = {"hintLanguage": _CLD2_CODES.get(expected, expected)} if expected else {}
    _, _, found = pycld2.detect(_REFUSED.sub(" ", text), isPlainText=True, bestEffort=True, **hints)
    shares: dict[str, float] = {}
    for _, code, percent, _ in found:
        code = ISO_CODES.get(code, code)
        shares[code] = shares.get(code, 0) + percent / 100
    return shares


def _sample(text: str) -> str:
    if len(text) <= SAMPLES * SAMPLE_CHARACTERS:
        return text
    starts = ((len(text) - SAMPLE_CHARACTERS) * number // (SAMPLES - 1) for number in range(SAMPLES))
    return "\n".join(text[start : start + SAMPLE_CHARACTERS] for start in starts)


def _share_of(common_words: Sequence[str], text: str) -> float:
    # Not by \w, which ends a word at each vowel sign of an Indian script.
    counts = Counter(word.strip(_AROUND_WORDS) for word in text.lower().split())
    total = max(counts.total(), 1)
    return sum(min(counts[word] / total, ONE_WORDS_SHARE) for word in dict.fromkeys(map(str.lower, common_words)))
