"""Turning files into documents, in constant memory. The planner imports this, so the readers load on demand.

`path` is where a file's bytes are. `name` is what the user calls it: it goes into messages, and through `format_hint`
alone into the choice of a reader. `skip(reason, where)` hears of each record that is left out.
"""

import os
from collections.abc import Callable, Iterator, Sequence

from tokenonce.config.reading import Reading
from tokenonce.data.readers.content import Aside, Bookmark, Skip
from tokenonce.data.readers.fields import BadRecord, Joined, Record, as_text, look_up, records_advice, render
from tokenonce.data.readers.names import format_hint, is_corpus_file, keyed_hint, suggests_pages
from tokenonce.data.readers.pages import Page

__all__ = [
    "Aside",
    "BadRecord",
    "Bookmark",
    "Joined",
    "Page",
    "as_text",
    "format_hint",
    "is_corpus_file",
    "keyed_hint",
    "look_up",
    "read_documents",
    "read_records",
    "records_advice",
    "render",
    "suggests_pages",
]


def read_documents(
    path: str | os.PathLike,
    name: str,
    reading: Reading,
    skip: Skip,
    on_read: Callable[[int], None] | None = None,
    bookmark: Bookmark | None = None,
    aside: Aside | None = None,
) -> Iterator[tuple[str, int, bytes]]:
    """The archive member or "", the line or row from 1, and the UTF-8 text of each document. A null text is empty.

    A web page comes as a `Page`, from which the caller has yet to extract the text.

    `on_read` hears the size of each block that is taken from the disk. Reading starts at `bookmark`, which then follows
    each document that is given. Neither `skip` nor `on_read` hears of what lies before the start.
    """
    from tokenonce.data.readers.records import documents_of
    from tokenonce.data.readers.unpack import unpack

    bookmark = bookmark or Bookmark()
    given_before, bookmark.documents = bookmark.documents, 0

    def if_new(hear: Callable[..., None]) -> Callable[..., None]:
        return lambda *news: None if given_before else hear(*news)

    for content in unpack(path, name, reading, if_new(skip), on_read and if_new(on_read), bookmark.members):
        if content.members != bookmark.members:
            bookmark.members = content.members
            bookmark.move(0, 1)
        content.bookmark = bookmark
        for document in documents_of(content, aside):
            bookmark.documents += 1
            if given_before:
                given_before -= 1
            else:
                yield document


def read_records(
    path: str | os.PathLike, name: str, reading: Reading, skip: Skip, fields: Sequence[str] = ()
) -> Iterator[tuple[str, int, Record]]:
    """As `read_documents`, with all of a record's fields. Plain text has the one field `text`.

    `fields` are those that will be asked for. They tell a table's header from a title above it.
    """
    from tokenonce.data.readers.records import records_of
    from tokenonce.data.readers.unpack import unpack

    for content in unpack(path, name, reading, skip):
        for number, record in records_of(content, list(fields)):
            yield content.member, number, record
