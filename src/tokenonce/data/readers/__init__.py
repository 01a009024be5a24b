"""Turning files into documents, in constant memory. The planner imports this, so the readers load on demand.

`path` is where a file's bytes are. `name` is what the user calls it: it goes into messages, and through `format_hint`
alone into the choice of a reader. `skip(reason, where)` hears of each record that is left out.
"""

import os
from collections.abc import Callable, Iterator

from tokenonce.config.reading import Reading
from tokenonce.data.readers.content import Skip
from tokenonce.data.readers.fields import BadRecord, Record, as_text, look_up, render
from tokenonce.data.readers.names import format_hint, is_corpus_file

__all__ = [
    "BadRecord",
    "as_text",
    "format_hint",
    "is_corpus_file",
    "look_up",
    "read_documents",
    "read_records",
    "render",
]


def read_documents(
    path: str | os.PathLike, name: str, reading: Reading, skip: Skip, on_read: Callable[[int], None] | None = None
) -> Iterator[tuple[str, int, bytes]]:
    """The archive member or "", the line or row from 1, and the UTF-8 text of each document. A null text is empty.

    `on_read` hears the size of each block that is taken from the disk.
    """
    from tokenonce.data.readers.records import documents_of
    from tokenonce.data.readers.unpack import unpack

    for content in unpack(path, name, reading, skip, on_read):
        yield from documents_of(content)


def read_records(path: str | os.PathLike, name: str, reading: Reading, skip: Skip) -> Iterator[tuple[str, int, Record]]:
    """As `read_documents`, with all of a record's fields. Plain text has the one field `text`."""
    from tokenonce.data.readers.records import records_of
    from tokenonce.data.readers.unpack import unpack

    for content in unpack(path, name, reading, skip):
        for number, record in records_of(content):
            yield content.member, number, record
