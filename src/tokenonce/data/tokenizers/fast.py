"""The fast engine, gigatoken, for the tokenizers that `allowed.py` lets through and the texts that it is sure of."""

import unicodedata
from itertools import filterfalse

import gigatoken
import numpy as np
import orjson
import psutil
from tokenizers import Regex, normalizers, pre_tokenizers

from tokenonce.config.base import Json
from tokenonce.data.tokenizers.allowed import DIGITS, normalizer_steps, pre_tokenizer_steps

# A batch is encoded as one text, with this between documents as an added token: a call for each costs 7 microseconds.
# It is never assigned, so a document that holds it is left to the reference.
_SEPARATOR = "\U0010ffff"
# The engine remembers every distinct word, which for random text takes ten times its size, until it is loaded again.
MOST_GROWTH = 200 << 20
_ASCII = bytes(range(128))
_UNSEEN, _SURE, _DOUBTFUL = range(3)


class Fast:
    def __init__(self, definition: Json) -> None:
        """Raises ValueError or RuntimeError for a definition that gigatoken does not load."""
        steps = pre_tokenizer_steps(definition)
        self._needs_nfc = bool(normalizer_steps(definition))
        self._splits_digits = steps[0] == DIGITS
        vocabulary = dict(definition["model"]["vocab"])
        added = {token["content"]: token["id"] for token in definition["added_tokens"] if not token["special"]}
        free = max([*vocabulary.values(), *(token["id"] for token in definition["added_tokens"])]) + 1

        # The reference drops the bytes that a vocabulary lacks, or calls them unknown; gigatoken wants them all.
        lacking = sorted(set(pre_tokenizers.ByteLevel.alphabet()) - vocabulary.keys())
        vocabulary |= {letter: free + number for number, letter in enumerate(lacking)}
        self._first_lacking, self._separator = free, free + len(lacking)
        if self._splits_digits:  # an added token cuts the text just as that step does
            if any(map(str.isdigit, "".join(added))):
                raise ValueError("it splits digits, and an added token holds one")
            added |= {digit: vocabulary[digit] for digit in "0123456789"}
        added[_SEPARATOR] = self._separator

        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
        self._definition = orjson.dumps(
            {
                "added_tokens": [{"id": number, "content": content, **flags} for content, number in added.items()],
                "pre_tokenizer": steps[-1] if self._splits_digits else definition["pre_tokenizer"],
                "model": definition["model"] | {"vocab": vocabulary},
            }
        )
        self._code_points = np.zeros(0x110000, np.uint8)
        self._load()

    def _load(self) -> None:
        self._engine = gigatoken.Tokenizer.from_json(self._definition)
        self._memory_limit = _resident_bytes() + MOST_GROWTH

    def encode(self, texts: list[bytes]) -> tuple[np.ndarray, np.ndarray, set[int]]:
        """The texts' ids, each text's followed by one spare place; where those places are; and which texts' ids are
        not to be trusted."""
        if _resident_bytes() > self._memory_limit:
            del self._engine
            self._load()
        doubtful = self._doubtful(texts)
        sure = [b"" if number in doubtful else text for number, text in enumerate(texts)] if doubtful else texts
        ids = self._engine.encode(_SEPARATOR.encode().join([*sure, b""]))
        marks = np.flatnonzero(ids >= self._first_lacking)
        is_end = ids[marks] == self._separator
        ends = marks[is_end]
        return ids, ends, doubtful | set(np.searchsorted(ends, marks[~is_end]).tolist())

    def _doubtful(self, texts: list[bytes]) -> set[int]:
        wide = list(filterfalse(bytes.isascii, texts))
        doubtful = set(self._search(wide))
        if self._needs_nfc:  # the engines' normalizers differ in age, but none changes a text that is NFC already
            doubtful |= {text for text in wide if not unicodedata.is_normalized("NFC", text.decode())}
        return {number for number, text in enumerate(texts) if text in doubtful} if doubtful else set()

    def _search(self, texts: list[bytes]) -> list[bytes]:
        """The texts that hold a doubtful code point, found by halving, since most batches have none."""
        if not self._any_doubtful(b"".join(texts)):
            return []
        half = len(texts) // 2
        return self._search(texts[:half]) + self._search(texts[half:]) if half else texts

    def _any_doubtful(self, text: bytes) -> bool:
        points = np.frombuffer(text.translate(None, _ASCII).decode().encode("utf-32-le"), "<u4")
        states = self._code_points.take(points)
        if not states.all():
            self._judge("".join(map(chr, set(points[states == _UNSEEN].tolist()))))
            states = self._code_points.take(points)
        return bool((states == _DOUBTFUL).any())

    def _judge(self, characters: str) -> None:
        """The engines class a code point differently when it is newer than the Unicode tables of one of them."""
        known = set(normalizers.Replace(Regex(r"\p{Cn}"), "").normalize_str(characters))
        unsure = ("Cn", "Nd", "Nl", "No") if self._splits_digits else ("Cn",)
        for character in characters:
            sure = character in known and unicodedata.category(character) not in unsure
            self._code_points[ord(character)] = _SURE if sure else _DOUBTFUL


def _resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)
