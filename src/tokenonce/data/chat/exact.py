"""An example's ids from the tokenizers library, which sees its whole text and says where each token lies."""

import secrets
from bisect import bisect_left, bisect_right
from functools import cached_property

import numpy as np
import orjson
from tokenizers import AddedToken, Tokenizer

from tokenonce.config.base import Json
from tokenonce.data.chat.examples import Example
from tokenonce.data.chat.markers import BREAK, LONGEST_TOKEN, Markers
from tokenonce.data.tokenizers.reference import Reference

_OPTIONS = ("single_word", "lstrip", "rstrip", "normalized")


class ExactIds:
    """The library finds all control tokens in a text or none. So it finds none, and the template's get other names."""

    def __init__(self, definition: Json, markers: Markers) -> None:
        self._definition, self._markers = definition, markers
        stem = secrets.token_hex(8)
        self._aliases = {name: f"<{stem}{token['id']}>" for name, token in markers.controls.items()}

    def encode(self, example: Example) -> tuple[bytes, list[int]]:
        """Its ids, and where each span starts and ends among them. A token that lies partly in a span belongs to it."""
        (tokenizer, real), as_text = self._twin, set[int]()
        while True:
            text, places, aliased = self._with_aliases(example, as_text)
            encoded = tokenizer.encode(text, add_special_tokens=False)
            ids, offsets = encoded.ids, encoded.offsets
            starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
            for number, made in enumerate(ids):
                if made in real:
                    ids[number], alias = real[made]
                    starts[number] = text.index(alias, starts[number])  # without the spaces that it has taken
                    ends[number] = starts[number] + len(alias)
                    del aliased[starts[number]]
            if not aliased:
                break
            as_text.update(aliased.values())  # their options keep the library from finding these where they stand
        cuts = []
        for start, end in zip(places[::2], places[1::2], strict=True):
            first = bisect_right(ends, start)
            cuts += [first, max(bisect_left(starts, end), first) if start < end else first]
        return np.array(ids, np.uint32).tobytes(), cuts

    def _with_aliases(self, example: Example, as_text: set[int]) -> tuple[str, list[int], dict[int, int]]:
        """The text to encode, the spans' ends in it, and for each alias in it the place of its token in the example."""
        text, places, aliased, done = "", list[int](), dict[int, int](), 0
        for at in [*(at for span in example.spans for at in self._widened(example.text, *span[:2])), len(example.text)]:
            for found in self._markers.control.finditer(example.text, done, at):
                if found.start() not in as_text:
                    text += example.text[done : found.start()].replace(BREAK, "")
                    aliased[len(text)], done = found.start(), found.end()
                    text += self._aliases[found[0]]
            text += example.text[done:at].replace(BREAK, "")
            places.append(len(text))
            done = max(at, done)
        return text, places[:-1], aliased

    def _widened(self, text: str, start: int, end: int) -> tuple[int, int]:
        """A span, with the whole of any control token that it cuts."""
        for found in self._markers.control.finditer(text, max(start - LONGEST_TOKEN, 0), end + LONGEST_TOKEN):
            start = found.start() if found.start() < start < found.end() else start
            end = found.end() if found.start() < end < found.end() else end
        return start, end

    @cached_property
    def _twin(self) -> tuple[Tokenizer, dict[int, tuple[int, str]]]:
        """The tokenizer with the other names, and for each of their ids the true one and that name."""
        tokenizer, controls = Reference(orjson.dumps(self._definition)).tokenizer, self._markers.controls
        options = {name: {option: token[option] for option in _OPTIONS} for name, token in controls.items()}
        tokenizer.add_tokens([AddedToken(alias, **options[name]) for name, alias in self._aliases.items()])
        made = {token.content: number for number, token in tokenizer.get_added_tokens_decoder().items()}
        return tokenizer, {made[alias]: (controls[name]["id"], alias) for name, alias in self._aliases.items()}
