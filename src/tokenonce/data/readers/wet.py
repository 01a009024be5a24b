"""Common Crawl's WET files: WARC records that hold the text of a page each.

The format is a few headers and a length. warcio reads it too, but ends a truncated file without an error.
"""

from collections.abc import Iterator

from tokenonce.data.readers.content import FETCH_AGAIN, MAX_DOCUMENT_BYTES, Content
from tokenonce.data.readers.fields import Record

_FIELDS = {"url": "warc-target-uri", "date": "warc-date", "id": "warc-record-id"}
_MAX_HEADER_BYTES = 1 << 20


def read_wet(content: Content) -> Iterator[tuple[int, Record]]:
    content.unit = "record"
    number = 0
    while line := content.stream.readline(_MAX_HEADER_BYTES):
        if line.isspace():
            continue
        number += 1
        headers = _headers(content) if line.startswith(b"WARC/") else {}
        length, kind = headers.get("content-length", ""), headers.get("warc-type")
        if not length.isdecimal() or len(length) > 20:
            raise content.refusal(f"this is truncated, damaged or not a WET record. {FETCH_AGAIN}", number)
        if kind not in ("conversion", "warcinfo"):
            raise content.refusal(f"this is a WARC '{kind}' record, not text. Use the crawl's .wet.gz files.", number)
        if int(length) > MAX_DOCUMENT_BYTES:
            raise content.too_large(number, "Leave this file out.")
        body = content.stream.read(int(length))
        if len(body) < int(length) or content.stream.read(2).strip():
            raise content.refusal(f"this record is truncated or damaged. {FETCH_AGAIN}", number)
        if kind == "conversion":
            text = body.decode(errors="surrogateescape")  # a bad byte is refused with the text, where it is used
            record: Record = {name: headers.get(header) for name, header in _FIELDS.items()}
            languages = headers.get("warc-identified-content-language", "").split(",")  # the main one comes first
            yield number, {**record, "language": languages[0] or None, "text": text}


def _headers(content: Content) -> dict[str, str]:
    """Empty, unless a blank line ends them."""
    headers, room = {}, _MAX_HEADER_BYTES
    while (line := content.stream.readline(room)).strip():
        name, _, value = line.decode(errors="backslashreplace").partition(":")
        headers[name.lower()] = value.strip()
        room -= len(line)
    return headers if line else {}
