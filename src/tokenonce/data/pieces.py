"""Pieces of text in the store: zstd over UTF-8 documents, each followed by the byte 0xFF, which UTF-8 never holds.

A cleaned piece has an empty document in the place of each that was dropped, so positions carry through. In a raw piece,
a web page starts with 0xFE, and anywhere a conversation starts with 0xFD. UTF-8 never holds those either.
"""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from tokenonce.config.errors import UserError
from tokenonce.data.chat.conversation import is_conversation
from tokenonce.store import Store
from tokenonce.store.records import Piece

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

END, PAGE = b"\xff", b"\xfe"
BATCH_BYTES = 2 << 20
_LONG_DOCUMENT_BYTES = 10_000
_COMPRESSION: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


def has_text(document: bytes) -> bool:
    """Decoding every text would be slow, and most show by their first byte that they are not blank."""
    return bool(document and (32 < document[0] < 128 or is_conversation(document) or not document.decode().isspace()))


def write_piece(store: Store, batches: Iterable[list[bytes]]) -> Piece:
    content, documents, size = hashlib.sha256(), 0, 0
    with store.draft() as draft:
        compressor = zstd.ZstdCompressor(options=_COMPRESSION)
        with draft.open("wb") as out:
            for batch in batches:
                data = END.join([*batch, b""])
                content.update(data)
                out.write(compressor.compress(data, compressor.FLUSH_FRAME))  # a fifth faster than one long frame
                documents += len(batch) - batch.count(b"")
                size += len(data) - len(batch)
            if not out.tell():
                out.write(compressor.flush())
        file = store.keep(draft, ".zst")
    return {"file": file, "content": content.hexdigest(), "documents": documents, "bytes": size}


def read_piece(store: Store, piece: Piece, advance: Callable[[int], None] | None = None) -> Iterator[list[bytes]]:
    """A piece's documents, about BATCH_BYTES at a time. `advance` hears of the bytes of text that are dealt with."""
    path = store.path(piece["file"])
    unfinished: list[bytes] = []
    lacking = piece["bytes"]
    try:
        with zstd.ZstdFile(path) as stream:
            while block := stream.read(BATCH_BYTES):
                *batch, rest = _split(block)
                text_bytes = len(block) - len(batch)
                lacking -= text_bytes
                if batch:
                    batch[0] = b"".join([*unfinished, batch[0]])
                    unfinished.clear()
                    yield batch
                unfinished.append(rest)
                if advance:
                    advance(text_bytes)
        if lacking > 0:
            raise EOFError("it ends too early")
    except (zstd.ZstdError, EOFError, FileNotFoundError) as error:
        with suppress(OSError):
            path.unlink()
        raise UserError(f"{path} was damaged or missing ({error}). Run again, and it is made anew.") from None


def _split(block: bytes) -> list[bytes]:
    """As `block.split(END)`, which looks at each byte in turn. For long documents, `find` is several times faster."""
    parts, start = list[bytes](), 0
    while (end := block.find(END, start)) >= len(parts) * _LONG_DOCUMENT_BYTES:
        parts.append(block[start:end])
        start = end + 1
    return parts + block[start:].split(END) if end >= 0 else [*parts, block[start:]]
