"""Mistakes that a release made in cleaning, and how to tell the text that each could have spoilt.

A piece has the key that it always had unless a correction touches its text. So mending a step costs a stored corpus
only those pieces. A mistake that a source's settings alone give away needs none of this: change those settings' key.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tokenonce.data.chat.conversation import is_conversation
from tokenonce.data.repairs import mask, mojibake
from tokenonce.data.repairs.characters import ESCAPE, TERMINAL_CODE, repair_unicode, repair_whitespace
from tokenonce.store.keys import make_key

Steps = Sequence[tuple[str, Any]]  # each one's name and settings

_BRACKETS = re.compile(r"\[[^][]*]")


class Correction(NamedTuple):
    name: str  # in keys and records
    step: str
    mistake: str  # for messages, after "an earlier release"
    touches: Callable[[bytes, Steps], bool]  # a raw document. True, if in doubt.
    always_changed_text: bool  # so that a piece which cleaning left as it was cannot be spoilt


def _holds_terminal_codes(document: bytes, steps: Steps) -> bool:
    return ESCAPE in document and bool(TERMINAL_CODE.search(document))


def _holds_false_mojibake(document: bytes, steps: Steps) -> bool:
    if document.isascii():
        return False
    text = (repair_unicode(document) if "unicode" in dict(steps) else document).decode()
    if not (mojibake.MISREAD.search(text) and mojibake.DOUBTFUL.search(text)):
        return False
    return mojibake.repair_mojibake(text) != "\n".join(map(mojibake.mend_all, text.split("\n")))


def _holds_wider_addresses(document: bytes, steps: Steps) -> bool:
    settings = dict(steps)
    if not settings["mask"].get("emails", True):
        return False
    if any("entry" in step for step in settings.values()):  # a user's own step can make any text
        return True
    if b"@" not in document:
        return False
    text = (repair_unicode(document) if "unicode" in settings else document).decode()
    text = mojibake.repair_mojibake(text) if "mojibake" in settings else text
    text = repair_whitespace(text) if "whitespace" in settings else text
    lines = [line for line in text.split("\n") if "@" in line]
    lines += [_BRACKETS.sub("", line) for line in lines if "[" in line and "c4" in settings]
    return any(mask.mask_emails(line) != mask.ASCII_EMAIL.sub(mask.EMAIL, line) for line in lines)


CORRECTIONS = (
    Correction("terminal codes", "unicode", "left parts of terminal codes", _holds_terminal_codes, True),
    Correction("false mojibake", "mojibake", "took sound text for mojibake", _holds_false_mojibake, True),
    Correction("wider addresses", "mask", "left parts of e-mail addresses", _holds_wider_addresses, False),
)


def corrections_of(steps: Steps) -> list[Correction]:
    return [correction for correction in CORRECTIONS if correction.step in dict(steps)]


def touching(documents: list[bytes], steps: Steps, known: Iterable[str] = ()) -> list[str]:
    """The names of the corrections that touch any of these documents, or are `known` to touch earlier ones."""
    documents = [document for document in documents if not is_conversation(document)]  # no such release read any
    return [
        correction.name
        for correction in corrections_of(steps)
        if correction.name in known or any(correction.touches(document, steps) for document in documents)
    ]


def first_key_of(raw_content: str, recipe: str) -> str:
    """A cleaned piece's key if no correction touches it. `recipe` is the key of the steps."""
    return make_key("clean", raw_content, recipe)


def recheck_key(first_key: str, steps: Steps) -> str:
    return make_key("recheck", first_key, [correction.name for correction in corrections_of(steps)])


def corrected_key(first_key: str, touched_by: list[str]) -> str:
    return make_key("clean", first_key, touched_by) if touched_by else first_key
