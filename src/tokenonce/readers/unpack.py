"""Undoing compression, which is told from a file's first bytes."""

import os
import sys
from collections.abc import Iterator

from isal import igzip

from tokenonce.readers.content import Content, Skip
from tokenonce.spec.reading import Reading

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def unpack(path: str | os.PathLike, name: str, reading: Reading, skip: Skip) -> Iterator[Content]:
    with open(path, "rb") as file:
        magic = file.peek(4)[:4]
        stream = igzip.open(file) if magic[:2] == b"\x1f\x8b" else zstd.open(file) if magic == b"(\xb5/\xfd" else file
        yield Content(name, "", reading, skip, stream.peek(4096), stream, stream is file)
