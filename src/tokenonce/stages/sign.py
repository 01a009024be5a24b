"""The `sign` job: a piece's MinHash signatures, as one 64-bit hash for each band of each document."""

from functools import partial
from typing import TypedDict

import numpy as np
import xxhash

from tokenonce.config.dedup import Dedup
from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.chat.conversation import conversation_in, is_conversation, plain_text
from tokenonce.data.pieces import read_piece
from tokenonce.data.words import RollingHash, scramble, word_batches
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.store.records import Piece

MOST_MINIMA = 1 << 22  # held at a time


class Settings(TypedDict, total=False):
    """A Dedup, without its defaults."""

    method: str
    ngram: int
    bands: int
    rows: int


class Item(JobItem):
    piece: Piece


def open_worker(job: Job) -> Worker:
    return partial(_sign, job, Dedup.restore(job.settings))


def _sign(job: Job, dedup: Dedup, item: Item) -> None:
    step = MOST_MINIMA // (dedup.bands * dedup.rows)
    with ArrayWriter(job.store, np.uint64) as out:
        for batch in read_piece(job.store, item["piece"], job.progress.advance):
            documents = list(filter(None, batch))
            for start in range(0, len(documents), step):
                out.append(signatures(documents[start : start + step], dedup).ravel())
        file = out.keep()
    job.store.commit("signatures", item["key"], {"bands": file}, documents=out.length // dedup.bands)


def signatures(documents: list[bytes], dedup: Dedup) -> np.ndarray:
    """[documents, bands]. No two bands share values, so all can be compared in one pool."""
    minima, has_ngrams = _minima(list(map(_own_text, documents)), dedup)
    bands = np.zeros((dedup.bands, len(documents)), np.uint64) + _constants(dedup.bands)[:, None]
    for row in minima.reshape(dedup.rows, dedup.bands, -1):
        bands = scramble(bands ^ row)
    # A text too short for one n-gram matches only its exact copies.
    short = np.flatnonzero(~has_ngrams)
    whole = np.array([xxhash.xxh3_64_intdigest(documents[number]) for number in short], np.uint64)
    bands[:, short] = scramble(bands[:, short] ^ whole)
    return bands.T


def _own_text(document: bytes) -> str:
    """Many conversations share long instructions and lists of tools, which would make them all look alike."""
    if not is_conversation(document):
        return document.decode()
    conversation = conversation_in(document)
    conversation["messages"] = [
        turn for turn in conversation["messages"] if turn["role"] not in ("system", "developer")
    ]
    return plain_text(conversation | {"tools": []})


def _minima(texts: list[str], dedup: Dedup) -> tuple[np.ndarray, np.ndarray]:
    """The least n-gram of each text under each permutation, and which texts have any."""
    # The n-grams' hashes are already well mixed, so one multiplication permutes them. Odd numbers never reach 0.
    permutations = _constants(dedup.bands * dedup.rows).astype(np.uint32) | np.uint32(1)
    minima = np.full((len(permutations), len(texts)), 2**32 - 1, np.uint32)
    has_ngrams = np.zeros(len(texts), bool)
    for first, words in word_batches(texts, dedup.ngram - 1):
        starts = np.flatnonzero(words.room() >= dedup.ngram)
        ngrams = RollingHash(words.hashes).hash(starts, starts + dedup.ngram).astype(np.uint32) | np.uint32(1)
        bounds = np.searchsorted(starts, words.bounds)
        present = np.flatnonzero(np.diff(bounds))
        if len(present):
            firsts, numbers = bounds[present], first + present
            found = [np.minimum.reduceat(ngrams * permutation, firsts) for permutation in permutations]
            minima[:, numbers] = np.minimum(minima[:, numbers], found)
            has_ngrams[numbers] = True
    return minima, has_ngrams


def _constants(count: int) -> np.ndarray:
    return scramble(np.arange(1, count + 1, dtype=np.uint64))
