"""A shard's index, which has a row for each document of its piece that was not dropped."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from xxhash import xxh3_128_digest

from tokenonce.data.dataset import INDEX_ROW
from tokenonce.data.pieces import read_piece
from tokenonce.job.job import Job
from tokenonce.store.records import Piece, Shard


class CountedShard(Shard):
    unknown: int


def indexed_batches(job: Job, piece: Piece) -> Iterator[tuple[list[bytes], np.ndarray]]:
    """Some documents at a time, with their rows. Those lack only their `end`."""
    position = 0
    for batch in read_piece(job.store, piece, job.progress.advance):
        sizes = np.fromiter(map(len, batch), np.int64, len(batch))
        kept = np.flatnonzero(sizes)
        documents = batch if len(kept) == len(batch) else list(compress(batch, batch))
        hashes = np.frombuffer(b"".join(map(xxh3_128_digest, documents)), ">u8")
        rows = np.empty(len(documents), INDEX_ROW)
        rows["hash"], rows["hash_low"] = hashes[0::2], hashes[1::2]
        rows["bytes"], rows["position"] = sizes[kept], position + kept
        position += len(batch)
        yield documents, rows
