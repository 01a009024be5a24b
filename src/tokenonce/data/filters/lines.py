"""The steps that look at lines: `c4` (Raffel et al. 2020) and `fineweb` (Penedo et al. 2024)."""

import re

from tokenonce.config.cleaning import C4, FineWeb
from tokenonce.data.filters.punctuation import with_punctuation, with_spaces
from tokenonce.data.filters.verdict import Drop, Verdict
from tokenonce.data.repairs.characters import join_lines

_FULL_STOPS = "。！？｡．।॥۔؟։።፧។။᠃᙮"  # those of other scripts, which need no space after them
_CLOSERS = "\"'”’“»«)]」』）› \xa0\u202f"
_STOPS = tuple(".!?" + _FULL_STOPS)
_SENTENCE_BREAK = re.compile(f"[.!?][{re.escape(_CLOSERS)}]{{0,3}} +(?=\\w)|[{_FULL_STOPS}](?=\\W{{0,3}}\\w)")
_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)]")


def judge_c4(text: str, rules: C4) -> Verdict:
    if rules.citations:
        text = _CITATION.sub("", text)
    lowered = text.lower()
    phrases = [phrase.lower() for phrase in rules.line_phrases if phrase.lower() in lowered]
    lines = [line for line in text.split("\n") if not line or _keeps_line(line, phrases, rules)]
    text = join_lines(lines)
    lowered = text.lower()
    for phrase in rules.document_phrases:
        if phrase.lower() in lowered:
            return Drop(f"holds '{phrase}'")
    missing = (rules.min_sentences or 0) - (len(lines) - lines.count(""))  # a line's end is a sentence's end too
    if missing > 0 and len(_SENTENCE_BREAK.findall(_as_read(text, rules))) < missing:
        return Drop("too few sentences")
    return text


def _keeps_line(line: str, phrases: list[str], rules: C4) -> bool:
    spaced = with_spaces(line, rules.spaces) if rules.spaces else line
    if rules.min_line_words and len(spaced.split(None, rules.min_line_words)) < rules.min_line_words:
        return False
    if rules.max_word_length and len(line) > rules.max_word_length < max(map(len, spaced.split()), default=0):
        return False
    if rules.terminal_punctuation and (not _ends_sentence(_as_read(line, rules)) or line.rstrip().endswith("...")):
        return False
    return not (phrases and any(phrase in line.lower() for phrase in phrases))


def judge_fineweb(text: str, rules: FineWeb) -> Verdict:
    lines = [line for line in text.split("\n") if line.strip()]
    if sum(map(_ends_sentence, _as_read(text, rules).split("\n"))) / len(lines) < (rules.min_punctuated_lines or 0):
        return Drop("too few lines end in punctuation")
    if sum(len(line) < (rules.short_line or 0) for line in lines) / len(lines) > rules.max_short_lines:
        return Drop("too many short lines")
    if repeats(lines)[1] / sum(map(len, lines)) > rules.max_repeated_characters:
        return Drop("repeated lines")
    return text


def repeats(parts: list[str]) -> tuple[int, int]:
    """How many parts repeat an earlier one, and the characters in those."""
    distinct = set(parts)
    return len(parts) - len(distinct), sum(map(len, parts)) - sum(map(len, distinct))


def _as_read(text: str, rules: C4 | FineWeb) -> str:
    return with_punctuation(text, rules.full_stops, rules.spaces)


def _ends_sentence(line: str) -> bool:
    return line.rstrip().rstrip(_CLOSERS).endswith(_STOPS)
