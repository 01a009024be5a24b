"""The ids of examples' texts, and which of them are trained.

The tokenizers library cuts a text at its control tokens, and encodes each stretch between them by itself. So those
stretches can go to a fast engine. An example for which that would not do goes whole to `ExactIds`.
"""

from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tokenonce.config.base import Json
from tokenonce.data.chat.exact import ExactIds
from tokenonce.data.chat.examples import Example
from tokenonce.data.chat.markers import BREAK, Markers
from tokenonce.data.tokenizers.definition import without_first_space
from tokenonce.data.tokenizers.encode import Encoder

# Unicode's White_Space, which `lstrip` and `rstrip` take. Python's own list is longer.
SPACES = "".join(map(chr, [*range(9, 14), 32, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B), 0x2028, 0x2029, 0x202F]))
SPACES += "\u205f\u3000"
MOST_CUTS = 8  # in one stretch, each of which has all before it encoded again


class Tokens(NamedTuple):
    """Of some examples, end to end."""

    ids: np.ndarray
    mask: np.ndarray
    ends: np.ndarray
    turn_ends: list[int]


class _Stretches:
    """The texts to encode, each once."""

    def __init__(self) -> None:
        self.first: list[int] = []  # the numbers of those that start an example
        self._numbers: dict[tuple[str, bool] | str, int] = {}
        self.texts: list[bytes] = []

    def number(self, text: str, is_first: bool) -> int:
        key = (text, True) if is_first and text else text
        if (number := self._numbers.get(key)) is None:
            number = self._numbers[key] = len(self.texts)
            self.texts.append(text.replace(BREAK, "").encode())
            if is_first and text:
                self.first.append(number)
        return number


class _Layout(NamedTuple):
    stretches: list[int]  # one more than its controls
    controls: list[int]
    # For the start and the end of each span: which of its stretches that is in, and the number of the text before it.
    cuts: list[tuple[int, int]]


class ChatIds:
    def __init__(self, encoder: Encoder, markers: Markers) -> None:
        self._markers, self._exact, definition = markers, ExactIds(encoder.definition, markers), encoder.definition
        later = without_first_space(definition)
        self._first, self.encoder = encoder, encoder.varied(later) if later else encoder
        self._ids = {name: token["id"] for name, token in markers.controls.items()}
        self._stripping = {name for name, token in markers.controls.items() if token["lstrip"] or token["rstrip"]}
        has_spaced = any(name != name.strip() for name in markers.added)
        self._awkward = {name for name, token in markers.controls.items() if _is_awkward(token, definition, has_spaced)}

    def encode(self, examples: list[Example]) -> Tokens:
        stretches = _Stretches()
        layouts = [self._layout(example, stretches) for example in examples]
        encoded = self._encode(stretches)
        parts, ends, bounds, length = list[bytes](), list[int](), list[int](), 0
        for example, layout in zip(examples, layouts, strict=True):
            ids, cuts = (layout and _joined(layout, encoded)) or self._exact.encode(example)
            parts.append(ids)
            bounds += [length + cut for cut in cuts]
            length += len(ids) // 4
            ends.append(length)
        runs = np.diff(np.maximum.accumulate(np.array([0, *bounds, length])))
        mask = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        return Tokens(np.frombuffer(b"".join(parts), np.uint32), mask, np.array(ends, np.int64), bounds[1::2])

    def _layout(self, example: Example, stretches: _Stretches) -> _Layout | None:
        parts = self._markers.control.split(example.text)
        texts, names = parts[::2], parts[1::2]
        if not self._awkward.isdisjoint(names):
            return None
        ends, cuts = list(accumulate(map(len, parts)))[::2], list[tuple[int, int]]()
        places = [bisect_left(ends, at) for span in example.spans for at in span[:2]]
        if any(early == late for early, late in zip(places, places[MOST_CUTS:], strict=False)):
            return None
        heads = [len(texts[place]) - ends[place] for place in places]
        heads = [head + at for head, at in zip(heads, (at for span in example.spans for at in span[:2]), strict=True)]
        if heads and min(heads) < 0:  # within a control token
            return None
        befores = [texts[place][:head] for place, head in zip(places, heads, strict=True)]
        if not self._stripping.isdisjoint(names):
            if 0 in places:
                return None
            self._strip(texts, names, places, befores)
        cuts = [(place, stretches.number(text, not place)) for place, text in zip(places, befores, strict=True)]
        numbers = [stretches.number(text, not place) for place, text in enumerate(texts)]
        return _Layout(numbers, [self._ids[name] for name in names], cuts)

    def _strip(self, texts: list[str], names: list[str], places: list[int], befores: list[str]) -> None:
        controls = self._markers.controls
        for place, name in enumerate(names):
            if controls[name]["lstrip"]:
                texts[place] = texts[place].rstrip(SPACES)
            if controls[name]["rstrip"]:
                texts[place + 1] = texts[place + 1].lstrip(SPACES)
        for number, place in enumerate(places):
            if controls[names[place - 1]]["rstrip"]:
                befores[number] = befores[number].lstrip(SPACES)

    def _encode(self, stretches: _Stretches) -> list[bytes]:
        """Each text's ids as bytes, which are joined and compared faster than small arrays."""
        encoded = _as_bytes(self.encoder, stretches.texts)
        if self._first is not self.encoder:
            texts = [stretches.texts[number] for number in stretches.first]
            for number, ids in zip(stretches.first, _as_bytes(self._first, texts), strict=True):
                encoded[number] = ids
        return encoded


def _as_bytes(encoder: Encoder, texts: list[bytes]) -> list[bytes]:
    if not texts:
        return []
    ids, ends = encoder.spaced(texts)
    data, stops = ids.astype(np.uint32, copy=False).tobytes(), (4 * ends).tolist()
    return [data[start + 4 : stop] for start, stop in zip([-4, *stops], stops, strict=False)]


def _joined(layout: _Layout, encoded: list[bytes]) -> tuple[bytes, list[int]] | None:
    """An example's ids, and where each span starts and ends. None if a token lies across such a place."""
    parts = [b""] * (2 * len(layout.stretches) - 1)
    parts[::2] = [encoded[number] for number in layout.stretches]
    parts[1::2] = [number.to_bytes(4, "little") for number in layout.controls]
    starts, cuts = [0, *accumulate(map(len, parts))], list[int]()
    for place, before in layout.cuts:
        if not parts[2 * place].startswith(encoded[before]):
            return None
        cuts.append((starts[2 * place] + len(encoded[before])) // 4)
    return b"".join(parts), cuts


def _is_awkward(token: Json, definition: Json, has_spaced: bool) -> bool:
    """Whether the library does more than cut a text where this is spelt."""
    strips = token["lstrip"] or token["rstrip"]
    return bool(token["single_word"] or (token["normalized"] and definition["normalizer"]) or (strips and has_spaced))
