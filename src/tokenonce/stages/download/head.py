"""For `limit`: how much of a file to fetch, found by reading what has come so far."""

from dataclasses import dataclass
from pathlib import Path

from tokenonce.config.errors import UserError
from tokenonce.config.reading import Reading
from tokenonce.data.pieces import has_text
from tokenonce.data.readers import format_hint, read_documents
from tokenonce.data.readers.content import MAX_DOCUMENT_BYTES

LEAST_STEP = 512 << 10  # readers look ahead by a block, and tell the format from the first one
LARGEST_GROWTH = 8
_INDEXED_AT_THE_END = ("zip", "parquet", "arrow")


@dataclass
class Head:
    name: str
    reading: Reading
    limit: int  # bytes of text
    least: int = 0  # bytes to fetch in any case
    _furthest: tuple[int, int] = (0, 0)  # the most records read so far, and the bytes that first gave them

    def first_size(self) -> int | None:
        """The bytes to start with, or None for all. Text is seldom packed more than eightfold."""
        streams = (self.reading.format or format_hint(self.name)) not in _INDEXED_AT_THE_END
        return max(self.limit // 8, LEAST_STEP, self.least) if streams else None

    def next_size(self, path: Path) -> int | None:
        """The bytes to go on to: None for all, or as many as `path` has once they are enough."""
        size, text, records = path.stat().st_size, 0, 0
        with path.open("rb") as file:
            if file.read(6).startswith((b"PK\3\4", b"PAR1", b"ARROW1")):
                return None

        def count(*_: str) -> None:
            nonlocal records
            records += 1

        try:
            for _, _, document in read_documents(path, self.name, self.reading, count):
                if text >= self.limit:  # a further document shows that the one before it was not cut short
                    return size
                count()
                text += len(document) if has_text(document) else 0
        except UserError:
            # Usually the missing end. But no record is so long, so this fault is in the file.
            if records <= self._furthest[0] and size - self._furthest[1] > 2 * MAX_DOCUMENT_BYTES:
                raise
        if records > self._furthest[0]:
            self._furthest = records, size
        growth = min(1.05 * self.limit / max(text, 1), LARGEST_GROWTH)
        return int(size * max(growth, 1.05)) + LEAST_STEP
