"""JSON whose records do not keep to a line each: an array, or indented objects one after another.

Python's `json` parses a record at a time from a buffer over the file. ijson would stream too, but it turns half a
surrogate pair into "?", refuses NaN, and takes quadratic time on a long string and quadratic memory on deep nesting.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from tokenonce.data.readers.content import MAX_DOCUMENT_BYTES, TOO_DEEP, Content
from tokenonce.data.readers.decoding import is_valid, utf8_blocks
from tokenonce.data.readers.json_lines import describe

_parse = json.JSONDecoder().raw_decode
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_LOOKAHEAD = 16  # a number, word or escape that the buffer cuts looks wrong only this close to its end


def spans_lines(head: bytes) -> bool:
    """Whether JSON that starts like this is for `read_json_array`. A damaged first line of JSON Lines is not."""
    if re.match(rb'\s*(?:\[\s*(?:[]["{]|null|$)|\{\s*\n\s+")', head):
        return True
    text = head.decode(errors="ignore").lstrip()
    try:
        return "\n" in text[: _parse(text)[1]]
    except (ValueError, RecursionError):
        return False


def read_json_array(content: Content) -> Iterator[tuple[int, Any]]:
    content.unit = "record"  # all may stand on one line
    buffer = _Buffer(content)
    while mark := buffer.next_mark():
        if mark != "[":
            yield from buffer.record()
            continue
        buffer.at += 1
        if buffer.next_mark() != "]":
            yield from buffer.record()
            while buffer.next_mark() == ",":
                buffer.at += 1
                yield from buffer.record()
            if buffer.next_mark() != "]":
                raise buffer.malformed(json.JSONDecodeError("Expecting ',' or ']'", buffer.text, buffer.at))
        buffer.at += 1


class _Buffer:
    def __init__(self, content: Content) -> None:
        self.content = content
        self.texts = codecs.iterdecode(utf8_blocks(content), "utf-8", "surrogateescape")
        self.text, self.at = "", 0
        self.line = 1  # on which `text` starts
        self.records = 0

    def next_mark(self) -> str:
        """Move to the next character that is not white space, and give it. At the end, give ""."""
        while not (found := _NOT_SPACE.search(self.text, self.at)):
            self.at = len(self.text)
            if not self._widen():
                return ""
        self.at = found.start()
        return found[0]

    def record(self) -> Iterator[tuple[int, Any]]:
        """The next record, unless it is skipped."""
        self.next_mark()
        self.records += 1
        while True:
            try:
                value, end = _parse(self.text, self.at)
            except RecursionError:
                raise self.content.refusal(TOO_DEEP, self.records) from None
            except ValueError as error:
                if not (self._is_cut(error) and self._widen()):
                    raise self.malformed(error) from None
            else:
                if end < len(self.text) - _LOOKAHEAD or not self._widen():
                    break
        source, self.at = self.text[self.at : end], end
        if source.isascii() or is_valid(self.content, self.records, source.encode(errors="surrogateescape")):
            yield self.records, value

    def malformed(self, error: ValueError) -> Exception:
        """Nothing tells where the next record starts, so this cannot be skipped."""
        line = self.line + self.text.count("\n", 0, getattr(error, "pos", self.at))
        cure = "Mend it, or fetch the file again if it is truncated." if self._is_cut(error) else "Mend it."
        return self.content.refusal(f"line {line} is not valid JSON: {describe(error)}. {cure}", self.records)

    def _is_cut(self, error: ValueError) -> bool:
        return isinstance(error, json.JSONDecodeError) and (
            error.msg.startswith("Unterminated string") or error.pos >= len(self.text) - _LOOKAHEAD
        )

    def _widen(self) -> bool:
        """Double what lies ahead, so that a long record is parsed only a few times. False at the file's end."""
        ahead, added, more = len(self.text) - self.at, 0, []
        if ahead > MAX_DOCUMENT_BYTES + _LOOKAHEAD:
            raise self.content.too_large(self.records, "Save the file as JSON Lines, with smaller records.")
        while added <= min(ahead, MAX_DOCUMENT_BYTES + _LOOKAHEAD - ahead) and (text := next(self.texts, "")):
            more.append(text)
            added += len(text)
        if more:
            self.line += self.text.count("\n", 0, self.at)
            self.text, self.at = "".join([self.text[self.at :], *more]), 0
        return bool(more)
