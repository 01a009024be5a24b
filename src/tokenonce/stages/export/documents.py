"""A dataset's documents in chunks of bounded size.

Tokens are read rather than mapped, because mapped pages would count towards the job's memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.data.arrays import map_array
from tokenonce.data.dataset import split_bounds
from tokenonce.stages.export.output import Output
from tokenonce.store import Store
from tokenonce.store.records import DatasetRecord, Shard

CHUNK_TOKENS = 2**20  # a longer document is a chunk of its own
CHUNK_DOCUMENTS = 2**14


@dataclass
class Chunk:
    shard: int
    rows: np.ndarray  # of the shard's index
    lengths: np.ndarray
    ids: np.ndarray  # of all its documents, end to end
    first_document: int  # counted through its part
    first_token: int
    mask: np.ndarray | None  # beside `ids`, for conversations
    ends: np.ndarray  # in `ids`, of each example of a conversation, or else of each document


def chunks(output: Output, record: DatasetRecord, number: int, split: str, before: tuple[int, int]) -> Iterator[Chunk]:
    """Those of one shard. `before` counts the part's documents and tokens in earlier shards."""
    store, shard = output.store, record["shards"][number]
    index = map_array(store.path(shard["files"]["index"]))
    fates = map_array(store.path(record["files"]["fates"]))[shard["first_document"] :][: len(index)]
    rows, starts, ends = split_bounds(index, fates, record["sources"][shard["source"]]["divide_at"], split)
    reached, first = np.concatenate([[0], np.cumsum(ends - starts)]), 0
    example_ends = _example_ends(store, shard, starts, ends, reached) if "chat" in shard else reached[1:]
    while first < len(rows):
        fitting = int(np.searchsorted(reached, reached[first] + CHUNK_TOKENS, side="right")) - 1
        some = slice(first, min(max(fitting, first + 1), first + CHUNK_DOCUMENTS))
        ids = _read(store, shard, "tokens", np.dtype(shard["dtype"]), starts[some], ends[some])
        if len(ids) != reached[some.stop] - reached[first] or ids.max() >= output.tokenizer["vocab_size"]:
            path = store.path(shard["files"]["tokens"])
            raise UserError(f"{path} is damaged. Delete it and run again, and it is made anew.")
        ids, lengths = ids.astype(np.dtype(output.dtype).newbyteorder("<"), copy=False), ends[some] - starts[some]
        mask = _read(store, shard, "mask", np.dtype(bool), starts[some], ends[some]) if "chat" in shard else None
        low, high = np.searchsorted(example_ends, reached[[first, some.stop]], side="right")
        place = before[0] + first, before[1] + int(reached[first])
        yield Chunk(number, index[rows[some]], lengths, ids, *place, mask, example_ends[low:high] - reached[first])
        first = some.stop


def _example_ends(store: Store, shard: Shard, starts: np.ndarray, ends: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Where the examples of these documents end, once the documents are laid end to end."""
    in_shard = map_array(store.path(shard["files"]["examples"]))["end"].astype(np.int64)
    in_shard = in_shard[in_shard <= ends.max(initial=0)]
    document = np.searchsorted(ends, in_shard)
    within = in_shard - starts[document]
    return np.union1d((reached[document] + within)[within > 0], reached[1:])


def _read(store: Store, shard: Shard, name: str, dtype: np.dtype, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Of a file that has a value for each token."""
    file = shard["files"][name]
    header = file["size"] - shard["tokens"] * dtype.itemsize
    opens = np.concatenate([[True], starts[1:] != ends[:-1]])  # neighbours are read together
    parts = []
    with store.path(file).open("rb") as tokens:
        for start, end in zip(starts[opens].tolist(), ends[np.roll(opens, -1)].tolist(), strict=True):
            tokens.seek(header + start * dtype.itemsize)
            parts.append(tokens.read((end - start) * dtype.itemsize))
    return np.frombuffer(b"".join(parts), dtype)
