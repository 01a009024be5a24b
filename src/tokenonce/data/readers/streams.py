"""Decompression that reads every member and frame to its end, or fails."""

import bz2
import io
import lzma
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from isal import igzip

from tokenonce.data.readers.content import BLOCK_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZstdError = zstd.ZstdError

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd starts with a skippable frame
    rb"|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P))"
)
_LONG_WINDOWS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # as `zstd --long=31`
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": partial(zstd.ZstdDecompressor, options=_LONG_WINDOWS),
    "xz": partial(lzma.LZMADecompressor, lzma.FORMAT_XZ),
    "bzip2": bz2.BZ2Decompressor,
}


def compression_of(head: bytes) -> str | None:
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def decompress(stream: IO[bytes], compression: str) -> Iterator[bytes]:
    if compression == "gzip":
        return blocks_of(igzip.open(stream))
    return _frames(stream, _DECOMPRESSORS[compression])


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK_BYTES), b"")


def stream_of(blocks: Iterator[bytes]) -> io.BufferedReader:
    """A file over blocks of any size. Its first `peek` gives a whole block."""
    return io.BufferedReader(_Blocks(blocks), BLOCK_BYTES)


def _frames(stream: IO[bytes], new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """`lzma.open` and `bz2.open` take a damaged later frame for trailing garbage, and end there without a word."""
    data = b""
    while data := data or stream.read(BLOCK_BYTES):
        if not (data := data.lstrip(b"\0")):  # padding between frames
            continue
        frame = new_decompressor()
        while not frame.eof:
            if frame.needs_input and not (data := data or stream.read(BLOCK_BYTES)):
                raise EOFError
            yield frame.decompress(data, BLOCK_BYTES)
            data = b""
        data = frame.unused_data


class CountedFile(io.FileIO):
    """A file to put a buffer around. It reports each block that the buffer takes."""

    def __init__(self, path: str | os.PathLike, on_read: Callable[[int], None]) -> None:
        super().__init__(path)
        self._on_read = on_read

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self._on_read(count)
        return count


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer) and (rest := self._rest or memoryview(next(self._blocks, b""))):
            part = rest[: len(buffer) - filled]
            buffer[filled : filled + len(part)] = part
            filled, self._rest = filled + len(part), rest[len(part) :]
        return filled
