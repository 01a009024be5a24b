"""The `overlap` job: which of a piece's documents share a run of words with which task."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np

from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.chat.conversation import text_of
from tokenonce.data.pieces import read_piece
from tokenonce.data.tasks.items import TaskItem, read_task_items
from tokenonce.data.words import RollingHash, Words, word_batches
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.store.damage import check
from tokenonce.store.records import Piece, StoredFile

MATCH_ROW = np.dtype([("document", "<u4"), ("task", "<u4")])  # a document's row in its shard's index
_SIEVE = np.uint64((1 << 24) - 1)


class Settings(TypedDict):
    tasks: list[StoredFile]  # the items of each
    ngram: int
    min_words: int


class Item(JobItem):
    piece: Piece


@dataclass
class Sought:
    """The tasks' n-grams, and their shorter items whole."""

    lengths: list[int]  # in words, rising
    hashes: list[np.ndarray]  # of each task, sorted
    openings: np.ndarray  # by the low bits of the hash of `shortest` words: whether anything starts so
    shortest: int
    too_short: list[int]  # each task's items that cannot be sought


def open_worker(job: Job) -> Worker:
    settings: Settings = job.settings
    tasks = [list(map(_texts_of, read_task_items(check(job.store, file)))) for file in settings["tasks"]]
    return partial(_search, job, seek(tasks, settings["ngram"], settings["min_words"]))


def _search(job: Job, sought: Sought, item: Item) -> None:
    first = 0
    with ArrayWriter(job.store, MATCH_ROW) as out:
        for batch in read_piece(job.store, item["piece"], job.progress.advance):
            texts = [text_of(document) for document in batch if document]
            out.append(np.array([(first + number, of) for number, of in matches(texts, sought)], MATCH_ROW))
            first += len(texts)
        file = out.keep()
    job.store.commit("overlap", item["key"], {"matches": file}, too_short=sought.too_short)


def seek(tasks: list[list[list[str]]], ngram: int, min_words: int) -> Sought:
    """`tasks` has the texts of each item of each task."""
    sought = Sought([], [], np.zeros(int(_SIEVE) + 1, bool), min(min_words, ngram), [])
    lengths: set[int] = set()
    for items in tasks:
        texts = [text for item in items for text in item]
        hashes, is_sought = [np.empty(0, np.uint64)], np.zeros(len(texts), bool)
        for first, words in word_batches(texts, ngram - 1):
            owners, rolling = words.owners(), RollingHash(words.hashes)
            length = np.minimum(np.diff(words.bounds), ngram)[owners]
            starts = np.flatnonzero((words.room() >= length) & (length >= sought.shortest))
            if is_sought[first] and len(words.hashes) < ngram:  # the tail of a long text is no short item
                continue
            hashes.append(rolling.hash(starts, starts + length[starts]))
            sought.openings[rolling.hash(starts, starts + sought.shortest) & _SIEVE] = True
            is_sought[first + owners[starts]] = True
            lengths.update(np.flatnonzero(np.bincount(length[starts])).tolist())
        sought.hashes.append(np.sort(np.concatenate(hashes)))
        item_of = np.repeat(np.arange(len(items)), [len(item) for item in items])
        sought.too_short.append(len(items) - len(set(item_of[is_sought].tolist())))
    sought.lengths = sorted(lengths)
    return sought


def matches(texts: list[str], sought: Sought) -> list[tuple[int, int]]:
    """Each text and task that share something, in order."""
    found: set[tuple[int, int]] = set()
    for first, words in word_batches(texts, max(sought.lengths, default=1) - 1):
        found.update((first + number, task) for number, task in _matches(words, sought))
    return sorted(found)


def _matches(words: Words, sought: Sought) -> Iterator[tuple[int, int]]:
    rolling, room, owners = RollingHash(words.hashes), words.room(), words.owners()
    starts = np.flatnonzero(room >= sought.shortest)
    starts = starts[sought.openings[rolling.hash(starts, starts + sought.shortest) & _SIEVE]]
    for length in sought.lengths:
        starts = starts[room[starts] >= length]
        hashes = rolling.hash(starts, starts + length)
        for task, known in enumerate(sought.hashes):
            if len(known):
                shared = known.take(np.searchsorted(known, hashes), mode="clip") == hashes
                yield from ((number, task) for number in set(owners[starts[shared]].tolist()))


def _texts_of(item: TaskItem) -> list[str]:
    return [item["context"] + continuation for continuation in item["continuations"]]
