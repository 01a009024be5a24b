"""The `language` step. CLD2's model is compiled into its wheel, so nothing is downloaded or loaded."""

import re

import pycld2

from tokenonce.stages.clean.verdict import Drop, Verdict

SAMPLES, SAMPLE_CHARACTERS = 8, 400  # a longer document is judged by this much, spread evenly over it
ISO_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh"}  # where CLD2's own differ
UNKNOWN = "un"
# CLD2 raises an error for control characters and non-characters.
_REFUSED = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff\U0001fffe-\U0010ffff]")


def judge_language(text: str, language: str, min_share: float) -> Verdict:
    shares = language_shares(text)
    if shares.get(language, 0) >= min_share:
        return text
    likeliest = max(shares, key=shares.__getitem__)
    return Drop({UNKNOWN: "not recognised", language: "mixed languages"}.get(likeliest, f"looks like {likeliest}"))


def language_shares(text: str) -> dict[str, float]:
    if len(text) > SAMPLES * SAMPLE_CHARACTERS:
        starts = ((len(text) - SAMPLE_CHARACTERS) * number // (SAMPLES - 1) for number in range(SAMPLES))
        text = "\n".join(text[start : start + SAMPLE_CHARACTERS] for start in starts)
    _, _, found = pycld2.detect(_REFUSED.sub(" ", text), isPlainText=True, bestEffort=True)
    shares: dict[str, float] = {}
    for _, code, percent, _ in found:
        code = ISO_CODES.get(code, code)
        shares[code] = shares.get(code, 0) + percent / 100
    return shares
