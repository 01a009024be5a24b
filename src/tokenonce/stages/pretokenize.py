"""The `pretokenize` rule: one cleaned piece into one shard, which is its tokens and an index of its documents."""

from itertools import compress

import numpy as np
from xxhash import xxh3_128_digest

from tokenonce.config.base import Json
from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.dataset import INDEX_ROW
from tokenonce.data.pieces import read_piece
from tokenonce.data.tokenizers.adopt import id_type
from tokenonce.data.tokenizers.encode import Encoder
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.store import Store

SLOW_NOTICE_BYTES = 10**7  # on a smaller piece, the slower engine is not worth a word
_encoders: dict[str, Encoder] = {}  # the latest, since a job's items share their tokenizer
_said_slow: set[str] = set()


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    if not job.force and job.store.finished("shard", item["key"]):
        return
    encoder = _encoder(job.store, job.settings["tokenizer"])
    engine = encoder.engine
    if encoder.refusal and item["piece"]["bytes"] >= SLOW_NOTICE_BYTES and encoder.refusal not in _said_slow:
        _said_slow.add(encoder.refusal)
        job.say(f"this tokenizer runs on the slower engine, the tokenizers library: {encoder.refusal}.")
    shard = _write_shard(job.store, encoder, item["piece"])
    if shard is None:
        job.say(
            f"{engine} and the tokenizers library gave different ids, so this job goes on with the library, which "
            "defines them. Please report this, with the tokenizer and the versions of both."
        )
        shard = _write_shard(job.store, encoder, item["piece"])
        assert shard is not None
    files, facts = shard
    older = job.store.record("shard", item["key"])
    if older and older["files"]["tokens"]["sha256"] != files["tokens"]["sha256"]:
        job.say(
            f"shard {item['key'][:12]} was made again and does not match what it was, so a tokenizer library has "
            "changed. What is built on it gets new keys, and is made again."
        )
    job.store.commit("shard", item["key"], files, **facts)


def _encoder(store: Store, record: Json) -> Encoder:
    if record["content"] not in _encoders:
        _encoders.clear()
        _encoders[record["content"]] = Encoder(store, record)
    return _encoders[record["content"]]


def _write_shard(store: Store, encoder: Encoder, piece: Json) -> tuple[Json, Json] | None:
    """A shard's files and facts, or None if the engine was caught out, which puts its earlier batches in doubt."""
    engine, dtype = encoder.engine, id_type(encoder.record["vocab_size"])
    position = size = 0
    with ArrayWriter(store, dtype) as tokens, ArrayWriter(store, INDEX_ROW) as index:
        for batch in read_piece(store, piece):
            sizes = np.fromiter(map(len, batch), np.int64, len(batch))
            kept = np.flatnonzero(sizes)
            texts = batch if len(kept) == len(batch) else list(compress(batch, batch))
            ids, lengths = encoder.encode(texts)
            if encoder.engine != engine:
                return None
            hashes = np.frombuffer(b"".join(map(xxh3_128_digest, texts)), ">u8")
            rows = np.empty(len(texts), INDEX_ROW)
            rows["end"] = tokens.length + np.cumsum(lengths)
            rows["hash"], rows["hash_low"] = hashes[0::2], hashes[1::2]
            rows["bytes"], rows["position"] = sizes[kept], position + kept
            tokens.append(ids)
            index.append(rows)
            position, size = position + len(batch), size + int(sizes.sum())
        facts = {"dtype": dtype, "documents": index.length, "tokens": tokens.length, "bytes": size, "engine": engine}
        return {"tokens": tokens.keep(), "index": index.keep()}, facts
