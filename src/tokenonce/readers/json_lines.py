"""JSON Lines: a record on each line."""

import codecs
import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import orjson

from tokenonce.readers.content import MAX_NESTING, Content
from tokenonce.readers.decoding import is_valid, split_blocks, utf8_blocks

_UNREAD = object()


def read_json_lines(content: Content) -> Iterator[tuple[int, Any]]:
    batches = split_blocks(content, utf8_blocks(content), b"\n", "JSON Lines has one record on each line.")
    for number, line in enumerate(chain.from_iterable(batches), 1):
        try:
            value = orjson.loads(line)
        except orjson.JSONDecodeError:
            value = _parse_leniently(content, number, line)
            if value is _UNREAD:
                continue
        yield number, value


def _parse_leniently(content: Content, number: int, line: bytes) -> Any:
    """Admits what Python's `json` writes, such as NaN, and the byte-order marks in files that were joined."""
    line = line.removeprefix(codecs.BOM_UTF8)
    if not line.strip() or not is_valid(content, number, line):
        return _UNREAD
    try:
        return json.loads(line.decode())
    except RecursionError:
        content.bad_record(number, "too deep", f"the JSON nests deeper than the limit of {MAX_NESTING} levels.")
    except ValueError as error:
        content.bad_record(number, "bad JSON", f"this is not JSON ({error}). Mend the line.")
    return _UNREAD
