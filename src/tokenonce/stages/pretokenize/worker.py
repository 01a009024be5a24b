"""The `pretokenize` job: a shard for each piece, of plain text or of conversations."""

import os
from typing import NotRequired, Protocol, TypedDict

from tokenonce.data.tokenizers.encode import Encoder
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.pretokenize.index import CountedShard
from tokenonce.stages.pretokenize.text import TextShards
from tokenonce.store.records import Piece, TokenizerRecord

SLOW_NOTICE_BYTES = 10**7  # on a smaller piece, the slower engine is not worth a word
_THREADED = "TOKENIZERS_PARALLELISM"


class ChatSettings(TypedDict):
    pairs: bool
    completes: bool  # the tokenizer's `complete_turns`


class Settings(TypedDict):
    tokenizer: TokenizerRecord
    chat: NotRequired[ChatSettings]  # for a source of conversations


class Item(JobItem):
    piece: Piece


class _Shards(Protocol):
    encoder: Encoder

    def write(self, piece: Piece) -> CountedShard | None: ...


def open_worker(job: Job) -> Worker:
    shards, said_slow = _open_shards(job, job.settings), False
    is_slow = _open_engine(shards.encoder) == "tokenizers"

    def tokenize(item: Item) -> None:
        nonlocal said_slow
        if is_slow and item["piece"]["bytes"] >= SLOW_NOTICE_BYTES and not said_slow:
            said_slow = True
            job.say(f"this tokenizer runs on the slower engine, the tokenizers library: {shards.encoder.refusal}.")
        _make_shard(job, shards, item)

    return tokenize


def _open_shards(job: Job, settings: Settings) -> _Shards:
    encoder = Encoder(job.store, settings["tokenizer"])
    if "chat" not in settings:
        return TextShards(job, encoder)
    from tokenonce.stages.pretokenize.chat import ChatShards

    return ChatShards(job, encoder, **settings["chat"])


def _open_engine(encoder: Encoder) -> str:
    """No thread may start before the job forks. Beside a fast engine, the reference has too little work for any."""
    before, os.environ[_THREADED] = os.environ.get(_THREADED), "false"
    if encoder.engine == "tokenizers":
        del os.environ[_THREADED]
        os.environ.update({_THREADED: before} if before else {})
    return encoder.engine


def _make_shard(job: Job, shards: _Shards, item: Item) -> None:
    engine = shards.encoder.engine
    shard = shards.write(item["piece"])
    if shard is None:
        job.say(
            f"{engine} and the tokenizers library gave different ids, so this job goes on with the library, which "
            "defines them. Please report this, with the tokenizer and the versions of both."
        )
        job.progress.expect(item["piece"]["bytes"])
        shard = shards.write(item["piece"])
        assert shard is not None
    older = job.store.record("shard", item["key"])
    if older and older["files"]["tokens"]["sha256"] != shard["files"]["tokens"]["sha256"]:
        job.say(
            f"shard {item['key'][:12]} was made again and does not match what it was, so a tokenizer library has "
            "changed. What is built on it gets new keys, and is made again."
        )
    job.store.commit("shard", item["key"], **shard, engine=shards.encoder.engine)
