"""Each token as the bytes that it stands for, and a phrase as the bytes that its tokens would stand for.

A text that holds a phrase then holds its bytes, wherever the tokenizer happened to cut them.
"""

import bisect
import re
from collections.abc import Iterator
from itertools import takewhile

import orjson

from tokenonce.data.tokenizers.definition import SPACE, normalizer_steps, pre_tokenizer_steps, unknown_id, vocabulary_of
from tokenonce.data.tokenizers.reference import load

BARRIER = b"\xff"  # which UTF-8 never holds. It stands for a control token, so no phrase is found across one.
_GUARD = "0"  # either side of a phrase, so that it is normalized as within a text. No mark combines with a digit.
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
# A byte-level tokenizer writes all other bytes as the characters from 256 on.
_BYTE_OF = dict(enumerate(sorted(set(range(256)) - set(_PRINTABLE)), 256))


class Spelling:
    def __init__(self, tokenizer_json: bytes) -> None:
        self._tokenizer, definition = load(tokenizer_json), orjson.loads(tokenizer_json)
        model, steps = definition["model"], normalizer_steps(definition) + pre_tokenizer_steps(definition)
        self._is_byte_level = any(step["type"] == "ByteLevel" for step in steps)
        self._inner_mark = model.get("continuing_subword_prefix") or ""
        self._end_mark = model.get("end_of_word_suffix") or ""
        self._marks_starts = bool(self._inner_mark) or model["type"] == "WordLevel"
        self._falls_back, self._unknown = bool(model.get("byte_fallback")), unknown_id(definition)
        vocabulary = vocabulary_of(definition)
        self.tokens = [BARRIER] * (max(vocabulary.values()) + 1)  # by id
        for token, number in vocabulary.items():
            self.tokens[number] = self._of_token(token) or BARRIER
        # Where the tokenizer drops a space at the end of a text, any text may have had one.
        control = BARRIER if self._of_text("a ") != self._of_text("a") else b" " + BARRIER
        for added in definition["added_tokens"]:
            spelt = added["content"].encode() if self._is_byte_level else self._of_word(added["content"], marked=False)
            self.tokens[added["id"]] = control if added["special"] else b" " * self._marks_starts + spelt
        if self._unknown is not None and self.tokens[self._unknown] != control:
            self.tokens[self._unknown] = BARRIER
        self._forwards, self._backwards = _Sorted(self.tokens), _Sorted([text[::-1] for text in self.tokens])
        # Whether a text's first space is never the text's own.
        self.adds_space = self._of_text(" a").startswith(b"  ")

    def of_phrase(self, phrase: str) -> bytes:
        """Empty if the tokenizer keeps nothing of it."""
        guarded, guard = self._of_text(_GUARD + phrase + _GUARD), self._of_text(_GUARD).strip()
        spelt = guarded[guarded.find(guard) + len(guard) : guarded.rfind(guard)]
        # A space that only sets a word off from a guard is none of the phrase's.
        spelt = spelt if phrase[:1].isspace() else spelt.lstrip(b" ")
        return spelt if phrase[-1:].isspace() else spelt.rstrip(b" ")

    def loses_part_of(self, phrase: str) -> bool:
        """Whether some of it becomes the unknown token."""
        return self._unknown in self._tokenizer.encode(phrase, add_special_tokens=False).ids

    def spelt(self, text: bytes) -> Iterator[int]:
        """The tokens that stand for just this."""
        return takewhile(lambda number: self.tokens[number] == text, self.starting_with(text))

    def starting_with(self, text: bytes) -> Iterator[int]:
        return self._forwards.with_prefix(text)

    def ending_with(self, text: bytes) -> Iterator[int]:
        return self._backwards.with_prefix(text[::-1])

    def _of_token(self, token: str) -> bytes:
        if self._falls_back and (byte := _BYTE_TOKEN.fullmatch(token)):
            return bytes.fromhex(byte[1])
        is_inner = bool(self._inner_mark) and token.startswith(self._inner_mark) and token != self._inner_mark
        is_last = bool(self._end_mark) and token.endswith(self._end_mark)
        bare = token[len(self._inner_mark) * is_inner : len(token) - len(self._end_mark) * is_last]
        return b" " * (self._marks_starts and not is_inner) + self._of_word(bare, marked=False) + b" " * is_last

    def _of_text(self, text: str) -> bytes:
        normalizer, splitter = self._tokenizer.normalizer, self._tokenizer.pre_tokenizer
        text = normalizer.normalize_str(text) if normalizer else text
        words = [word for word, _ in splitter.pre_tokenize_str(text)] if splitter else [text]
        return b"".join(self._of_word(word, marked=True) for word in words)

    def _of_word(self, word: str, marked: bool) -> bytes:
        """`marked` adds the space that its first or last token will stand for."""
        if self._is_byte_level:
            spelt = word.translate(_BYTE_OF).encode("latin-1", "replace")
        else:
            spelt = word.replace(SPACE, " ").encode()
        return b" " * self._marks_starts + spelt + b" " * bool(self._end_mark) if marked else spelt


class _Sorted:
    def __init__(self, texts: list[bytes]) -> None:
        self._numbers = sorted(range(len(texts)), key=texts.__getitem__)
        self._texts = [texts[number] for number in self._numbers]

    def with_prefix(self, prefix: bytes) -> Iterator[int]:
        """The numbers of the texts that begin so. Any that are no longer come first."""
        at = bisect.bisect_left(self._texts, prefix)
        while at < len(self._texts) and self._texts[at].startswith(prefix):
            yield self._numbers[at]
            at += 1
