"""CSV and TSV. Every cell is text, so that `NA`, `null` and `007` stay what they are."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from tokenonce.data.readers.content import ABOVE_THE_HEADER, BLOCK_BYTES, MAX_DOCUMENT_BYTES, Content
from tokenonce.data.readers.conversations import conversation_advice
from tokenonce.data.readers.crowding import MAX_VALUES, TOO_MANY_VALUES, is_crowded
from tokenonce.data.readers.decoding import is_valid, utf8_blocks, utf8_head
from tokenonce.data.readers.fields import Record, columns_for, no_such_field
from tokenonce.data.readers.streams import stream_of

Rows = Iterator[tuple[int, list[str]]]  # each with the line on which it starts

_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\udc00"  # a delimiter that no decoded text holds
_HEADER_WITHIN = 20  # lines
_QUOTES = 'A quoted cell ends with ", and doubles each " inside it. If quotes are plain text here, set `quoted: false`.'


def read_delimited(
    content: Content, fields: list[str], whole: bool, usual_delimiter: str
) -> Iterator[tuple[int, Record]]:
    """`fields` tell the header from a title above it. For `whole` records, the caller tells of one that is missing."""
    csv.field_size_limit(2**31 - 1)  # `_Lines` bounds a whole row
    header_line, dialect = _find_header(content, fields, usual_delimiter)
    lines = _Lines(content, dialect["delimiter"])
    for line in islice(lines, header_line - 1):
        if line.strip(_DELIMITERS + " \r\n") and not line.startswith("sep="):
            content.leave_out(lines.number, ABOVE_THE_HEADER)
    rows = _rows(content, lines, dialect)
    number, header = next(rows, (0, []))
    if not header:
        return
    _check_header(content, number, header, [] if whole else fields)
    width = len(header)
    for number, row in rows if content.reading.quoted is not True else _without_stray_quotes(lines, rows, width):
        if len(row) < width or any(row[width:]):
            problem = f"the header has {width} cells, and this row {len(row)}."
            cure = f"Quote cells that hold {dialect['delimiter']!r} or a line break, or set `delimiter`."
            content.bad_record(number, "bad row", f"{problem} {cure}")
        elif row == header and width > 1:
            content.leave_out(number, "repeated header")
        else:
            yield number, dict(zip(header, row, strict=False))


def _find_header(content: Content, fields: list[str], usual_delimiter: str) -> tuple[int, dict[str, Any]]:
    """The header's line, and the dialect that it is written in. Cells have no say: prose is full of delimiters."""
    lines = [line.decode(errors="ignore") for line in utf8_head(content).splitlines()[:_HEADER_WITHIN]]
    declared = re.fullmatch(r"sep=([^\"])", lines[0]) if lines else None  # Excel's own way to say it
    delimiters = content.reading.delimiter or (declared[1] if declared else usual_delimiter + _DELIMITERS)
    quoting: Any = csv.QUOTE_MINIMAL if content.reading.quoted else csv.QUOTE_NONE
    first, widest = None, 0
    for number, line in enumerate(lines, 1):
        if not line.strip(_DELIMITERS + " ") or (declared and number == 1):
            continue
        split = {mark: next(csv.reader([line], delimiter=mark, quoting=quoting)) for mark in delimiters}
        named = {mark: bool(fields) and all(columns_for(field, split[mark]) for field in fields) for mark in split}
        delimiter = max(split, key=lambda mark: (named[mark], len(split[mark])))
        cells = split[delimiter]
        dialect = {
            "delimiter": delimiter if len(cells) > 1 or len(delimiters) == 1 else _ONE_COLUMN,
            "quoting": quoting,
            "skipinitialspace": len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]),
        }
        # A cell of a row may happen to spell one field's name. A title is narrower than the table under it.
        filled = sum(map(bool, cells))
        if named[delimiter] and (not first or (len(cells) > 1 and (widest < max(filled, 2) or len(set(fields)) > 1))):
            return number, dialect
        first, widest = first or (number, dialect), max(widest, filled)
    return first or (1, {"delimiter": delimiters[0], "quoting": quoting})


def _check_header(content: Content, number: int, header: list[str], fields: list[str]) -> None:
    for name in filter(None, header) if not fields else (c for field in fields for c in columns_for(field, header)):
        if header.count(name) > 1:
            raise content.refusal(f"two columns are named '{name}'. Rename one.", number)
    for field in fields:
        if not columns_for(field, header) and content.reading.on_error == "fail":  # else each row is counted
            cure = "The first row must name the columns"
            if not content.reading.has_conversations:
                cure += ", and `text_field` the one that holds the text"
            advice = conversation_advice(dict.fromkeys(header), content.reading)
            raise content.refusal(f"{no_such_field(field, header)} {cure}.{advice}", number)


def _rows(content: Content, lines: "_Lines", dialect: dict[str, Any]) -> Rows:
    """Those that are not blank."""
    reader = csv.reader(lines, strict=True, **dialect)
    crlf = None
    while True:
        start = lines.start_row()
        try:
            row = next(reader, None)
        except csv.Error:
            if lines.number > start:  # other rows may have gone into the open cell
                problem = f"a quote opens in this row, and is not rightly closed by line {lines.number}."
                raise content.refusal(f"{problem} {_QUOTES}", start) from None
            content.bad_record(start, "bad row", f"a quote in this row is out of place. {_QUOTES}")
            continue
        if row is None:
            return
        if lines.invalid and not is_valid(content, *lines.invalid):
            if crlf is None:
                raise content.refusal("the header cannot be skipped. Set `encoding` to the file's own.", start)
        elif any(map(str.strip, row)):
            crlf = lines.last.endswith("\r\n") if crlf is None else crlf
            # Where rows end in CRLF, so do the line breaks that were saved inside cells.
            yield start, [cell.replace("\r\n", "\n") for cell in row] if crlf and lines.number > start else row


def _without_stray_quotes(lines: "_Lines", rows: Rows, width: int) -> Rows:
    """Two quotes that are plain text can make one cell of the rows between them, and still be valid CSV."""
    delimiter = lines.delimiter
    for number, row in rows:
        if lines.number == number:
            is_really_quoted = lines.last.count(delimiter) >= len(row)
        else:
            is_really_quoted = any('"' in cell and "\n" in cell for cell in row)  # so they were doubled
            if not is_really_quoted and _look_like_rows(delimiter.join(row), delimiter, width):
                raise lines.content.refusal(
                    f"a quote opens in this row and closes in line {lines.number}, but these lines look like rows of "
                    "their own. If they are, set `quoted: false`. If they are one cell, set `quoted: always`.",
                    number,
                )
        yield number, row
        if is_really_quoted:
            yield from rows


def _look_like_rows(text: str, delimiter: str, width: int) -> bool:
    lines = [line for line in io.StringIO(text[:BLOCK_BYTES], newline=None) if line.strip()]
    rows = [line.split(delimiter) for line in lines if line.count(delimiter) == width - 1]
    if width < 2 or len(rows) < 2 or 4 * len(rows) < 3 * len(lines):
        return False
    # Prose has no tabs, but it has commas. There it also takes a column of numbers, such as ids.
    return delimiter == "\t" or any(
        all(cell.strip().isdecimal() for cell in cells) for cells in zip(*rows, strict=True)
    )


class _Lines:
    """Feeds `csv.reader`, and notes what it cannot tell of the row that it is reading."""

    def __init__(self, content: Content, delimiter: str) -> None:
        text = io.TextIOWrapper(stream_of(utf8_blocks(content)), "utf-8", "surrogateescape", newline="")
        self.content, self.read = content, partial(text.readline, MAX_DOCUMENT_BYTES + 1)
        self.delimiter, self.number, self.last = delimiter, 0, ""
        self.start_row()

    def start_row(self) -> int:
        self.start, self.size = self.number + 1, 0
        self.invalid: tuple[int, bytes] | None = None  # a line with a bad byte
        return self.start

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if not (line := self.read()):
            raise StopIteration
        self.number += 1
        try:
            self.size += len(line) if line.isascii() else len(line.encode())
        except UnicodeEncodeError:
            self.size += len(line)
            self.invalid = self.invalid or (self.number, line.encode(errors="surrogateescape"))
        if self.size > MAX_DOCUMENT_BYTES:
            raise self.content.too_large(self.start, "Look for a quote that opens in this row and never closes.")
        if len(line) > MAX_VALUES and line.count(self.delimiter) > MAX_VALUES and self._is_crowded(line):
            raise self.content.refusal(f"{TOO_MANY_VALUES} Check its line ends, and `delimiter`.", self.start)
        self.last = line
        return line

    def _is_crowded(self, line: str) -> bool:
        in_quotes = b'"' * (self.number > self.start)
        unquoted = line if self.content.reading.quoted else line.replace('"', "")
        return is_crowded(in_quotes + unquoted.encode(errors="surrogateescape"), self.delimiter.encode()[-1:])
