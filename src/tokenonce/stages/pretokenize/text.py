"""A shard of plain text: its tokens, and an index of its documents."""

import numpy as np

from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.dataset import INDEX_ROW
from tokenonce.data.tokenizers.adopt import id_type
from tokenonce.data.tokenizers.encode import Encoder
from tokenonce.job.job import Job
from tokenonce.stages.pretokenize.index import CountedShard, indexed_batches
from tokenonce.store.records import Amount, Piece


class TextShards:
    def __init__(self, job: Job, encoder: Encoder) -> None:
        self._job, self.encoder = job, encoder

    def write(self, piece: Piece) -> CountedShard | None:
        """None if the engine was caught out, which puts its earlier batches in doubt."""
        store, encoder = self._job.store, self.encoder
        engine, dtype, size, unknown = encoder.engine, id_type(encoder.record["vocab_size"]), 0, 0
        with ArrayWriter(store, dtype) as tokens, ArrayWriter(store, INDEX_ROW) as index:
            for texts, rows in indexed_batches(self._job, piece):
                ids, lengths = encoder.encode(texts)
                if encoder.engine != engine:
                    return None
                rows["end"] = tokens.length + np.cumsum(lengths)
                unknown += encoder.count_unknown(ids)
                tokens.append(ids)
                index.append(rows)
                size += int(rows["bytes"].sum(dtype=np.int64))
            files = {"tokens": tokens.keep(), "index": index.keep()}
            amount: Amount = {"documents": index.length, "tokens": tokens.length, "bytes": size}
            return {"files": files, "dtype": dtype, **amount, "unknown": unknown}
