"""The bytes of one file or archive member on their way to a reader, and the two ways in which reading fails."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from tokenonce.config.errors import UserError, readable_size
from tokenonce.config.reading import Reading

Skip = Callable[[str, str], None]

BLOCK_BYTES = 256 << 10
MAX_DOCUMENT_BYTES = 128_000_000  # also of a whole record

FETCH_AGAIN = "Fetch or copy the file again."
TOO_DEEP = "this record nests deeper than the limit of about 1,000 levels. Flatten it."  # that of the JSON parsers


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

    def blocks(self) -> Iterator[bytes]:
        while block := self.stream.read(BLOCK_BYTES):
            yield block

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
