"""The bytes of one file or archive member on their way to a reader, and the two ways in which reading fails."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

from tokenonce.config.errors import UserError, readable_size
from tokenonce.config.reading import Reading

Skip = Callable[[str, str], None]

BLOCK_BYTES = 256 << 10
MAX_DOCUMENT_BYTES = 128_000_000  # also of a whole record

ABOVE_THE_HEADER = "above the header"  # the reason for leaving out a line that is no record
FETCH_AGAIN = "Fetch or copy the file again."
TOO_DEEP = "this record nests deeper than the limit of about 1,000 levels. Flatten it."  # that of the JSON parsers


@dataclass
class Bookmark:
    """How far a file has been read: a place at which a reader can start, and the documents given since then.

    A reader that cannot start in mid-content never moves the place, and so goes through those documents again.
    """

    members: list[int] = field(default_factory=list)  # where the content is in each archive around it, outermost first
    offset: int = 0  # in the content's bytes, for readers of lines
    number: int = 1  # of the line or row there
    documents: int = 0

    def move(self, offset: int, number: int) -> None:
        self.offset, self.number, self.documents = offset, number, 0


@dataclass
class Aside:
    """A field that is wanted beside the text, and the record of the document that was given last."""

    field: str
    record: object = None


@dataclass
class Content:
    name: str
    member: str  # within an archive, or ""
    hint: str  # from the name of the member, or else of the file
    reading: Reading
    skip: Skip
    head: bytes  # the first block, to tell the format from
    stream: IO[bytes]  # starts with `head`
    on_disk: bool  # neither compressed nor in an archive
    unit: str = "line"  # what the reader numbers
    members: list[int] = field(default_factory=list)  # as in a Bookmark
    bookmark: Bookmark = field(default_factory=Bookmark, init=False)  # its reader starts there, and moves it on
    last_block: bytes = field(default=b"", init=False)
    offset: int = field(default=0, init=False)  # at which `last_block` ends

    def blocks(self) -> Iterator[bytes]:
        while block := self.stream.read(BLOCK_BYTES):
            self.last_block, self.offset = block, self.offset + len(block)
            yield block

    def start_at(self, offset: int) -> None:
        """What is packed has to be unpacked up to there."""
        if self.on_disk:
            self.offset = self.stream.seek(offset)
        while block := self.stream.read(min(BLOCK_BYTES, offset - self.offset)):
            self.offset += len(block)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For formats whose index is at the end. What was packed goes through a temporary file."""
        if self.on_disk:
            yield self.stream
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(self.stream, copy, BLOCK_BYTES)
            copy.seek(0)
            yield copy

    def refusal(self, problem: str, number: int | None = None) -> UserError:
        """A failure that `on_error: skip` does not lift, since nobody could count the documents lost."""
        return UserError(f"{', '.join(filter(None, [self.name, self._place(number)]))}: {problem}")

    def too_large(self, number: int | None, cure: str) -> UserError:
        return self.refusal(f"a document is over the limit of {readable_size(MAX_DOCUMENT_BYTES)}. {cure}", number)

    def bad_record(self, number: int | None, reason: str, problem: str) -> None:
        """Stop at a record that cannot be read, unless the user has asked to skip such records."""
        if self.reading.on_error != "skip":
            raise self.refusal(f"{problem} To leave out what cannot be read, set `on_error: skip`.", number) from None
        self.leave_out(number, reason)

    def leave_out(self, number: int | None, reason: str) -> None:
        self.skip(reason, self._place(number) or "whole file")

    def _place(self, number: int | None) -> str:
        return ", ".join(filter(None, [self.member, f"{self.unit} {number}" if number else ""]))
