"""The `extract` job: a piece of web pages in, a piece of their text out, and a reason for each page that has none."""

from collections.abc import Iterator
from functools import partial
from typing import TypedDict

from tokenonce.config.reading import Extraction
from tokenonce.data.drops import DropLog
from tokenonce.data.main_text import main_text
from tokenonce.data.pieces import PAGE, read_piece, write_piece
from tokenonce.data.readers import BadRecord
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.store.records import Piece


class Settings(TypedDict):
    extract: Extraction


class Item(JobItem):
    piece: Piece


def open_worker(job: Job) -> Worker:
    return partial(_extract, job)


def _extract(job: Job, item: Item) -> None:
    settings: Settings = job.settings
    drops = DropLog()

    def text_of(position: int, document: bytes) -> bytes:
        if not document.startswith(PAGE):  # an archive may hold other files beside its pages
            return document
        try:
            return main_text(document[len(PAGE) :], settings["extract"]).encode()
        except BadRecord as error:
            drops.add(f"extract: {error.reason}", position)
            return b""

    def batches() -> Iterator[list[bytes]]:
        seen = 0
        for batch in read_piece(job.store, item["piece"], job.progress.advance):
            yield [text_of(position, document) for position, document in enumerate(batch, seen)]
            seen += len(batch)

    piece = write_piece(job.store, batches())
    facts = {"content": piece["content"], "documents": piece["documents"], "bytes": piece["bytes"]}
    job.store.commit("extract", item["key"], {"text": piece["file"]}, **facts, **drops.facts())
