"""Composing text to NFC in linear time."""

import re
import unicodedata

_PILE = 256  # marks in a row; Python sorts a letter's marks in quadratic time, and no script needs so many
_PILES = re.compile(rf"([^\w\s]{{{_PILE}}})")


def compose(text: str) -> str:
    if text.isascii():
        return text
    may_hold_pile = "Mn" in map(unicodedata.category, text[::_PILE]) or any(map(unicodedata.combining, text[::_PILE]))
    return "".join(unicodedata.normalize("NFC", part) for part in (_PILES.split(text) if may_hold_pile else [text]))
