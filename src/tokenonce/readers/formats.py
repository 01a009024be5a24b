"""Choosing a reader for some content."""

from collections.abc import Iterator

from tokenonce.readers.content import Content
from tokenonce.readers.fields import BadRecord, Record, as_text, look_up
from tokenonce.readers.json_lines import read_json_lines
from tokenonce.readers.names import format_hint
from tokenonce.readers.plain_text import read_text


def documents_of(content: Content) -> Iterator[tuple[str, int, bytes]]:
    for number, record in records_of(content):
        try:
            yield content.member, number, as_text(look_up(record, content.reading.text_field)).encode()
        except BadRecord as error:
            content.bad_record(number, error.reason, str(error))


def records_of(content: Content) -> Iterator[tuple[int, Record]]:
    if (content.reading.format or format_hint(content.name)).startswith("json"):
        return read_json_lines(content)
    return ((number, {"text": text.decode()}) for number, text in read_text(content))
