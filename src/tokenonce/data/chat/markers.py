"""The tokens that a chat template can write, and keeping those that a message spells apart from them."""

import re
from collections.abc import Iterable
from typing import Any

import orjson

from tokenonce.config.base import Json
from tokenonce.data.tokenizers.definition import TOKEN_FLAGS, vocabulary_of

# Put inside each control token that a message spells, and taken out once the template's own are found. Digits come
# through every filter unchanged, and since the first occurs only once, two copies cannot overlap.
BREAK = "9031741862505286147"
LONGEST_TOKEN = 200  # characters


class Markers:
    def __init__(self, definition: Json, named: dict[str, str]) -> None:
        """`named` has the token of each role. transformers finds those in a text, even if they are not added ones."""
        self.added = {token["content"]: token for token in definition["added_tokens"] if token["content"]}
        if lacking := set(named.values()) - self.added.keys():
            ids = vocabulary_of(definition)
            self.added |= {name: {**TOKEN_FLAGS, "content": name, "id": ids[name]} for name in lacking}
        self.controls = {
            name: token for name, token in self.added.items() if token["special"] or name in named.values()
        }
        self.end = named["eos_token"]
        self.control = re.compile(f"({_any_of(self.controls)})")
        self.marker = re.compile(_any_of(name for name in self.added if not name.isspace()))
        breakable = [BREAK, *(name for name in self.controls if len(name) > 1)]
        self._spelt = re.compile(f"(?={_any_of(breakable)}).", re.S)
        self._spelt_in_json = re.compile(_any_of(orjson.dumps(name)[1:-1].decode() for name in breakable[1:]).encode())

    def are_spelt_in(self, document: bytes) -> bool:
        return bool(self._spelt_in_json.search(document)) or BREAK.encode() in document

    def broken(self, value: Any) -> Any:
        """JSON data in which no control token is spelt whole. Taking out each BREAK gives its texts back."""
        if isinstance(value, str):
            return self._spelt.sub(rf"\g<0>{BREAK}", value)
        if isinstance(value, dict):
            return {self.broken(name): self.broken(member) for name, member in value.items()}
        return list(map(self.broken, value)) if isinstance(value, list) else value


def _any_of(names: Iterable[str]) -> str:
    """The longest match wins, as in the tokenizers library."""
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
