"""A text as the rules should see it, with a language's own marks in the form that they know. It is never stored."""

import re
from functools import cache

Marks = tuple[str, ...] | None
FULL_STOP = "。"  # it needs no space after it


def with_spaces(text: str, spaces: Marks) -> str:
    spaced = text
    for mark in spaces or ():
        spaced = spaced.replace(mark, " ")
    return text if spaced.isspace() else spaced  # the rules count on at least one word


def with_punctuation(text: str, full_stops: Marks, spaces: Marks) -> str:
    """Full stops come first, since two Ethiopic word spaces make one."""
    return with_spaces(_full_stop(full_stops).sub(FULL_STOP, text) if full_stops else text, spaces)


@cache
def _full_stop(marks: tuple[str, ...]) -> re.Pattern[str]:
    """Not one within ASCII text, as in 10:30 or 3.5."""
    mark = "|".join(map(re.escape, sorted(marks, key=len, reverse=True)))
    return re.compile(rf"(?<![!-~])(?:{mark})+|(?:{mark})(?![!-~])")
