"""The `cut` job: one pass over a raw file, which leaves pieces of text whose boundaries follow their content.

Cutting comes before cleaning so that one huge file does not make the slow stages serial.
"""

import math
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from typing import NotRequired, TypedDict

from tokenonce.config.base import Json
from tokenonce.config.source import Reading
from tokenonce.data.lines import LineNumbers, lines_file
from tokenonce.data.pieces import BATCH_BYTES, write_piece
from tokenonce.data.readers import read_documents
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.cut.boundaries import Boundaries
from tokenonce.store.keys import make_key
from tokenonce.store.records import CutFacts, CutPiece, Files
from tokenonce.store.stamps import reading

EXAMPLES = 5  # of each reason for skipping a record


class Settings(TypedDict):
    reading: Json  # a Reading, without its defaults
    shard_size: int


class FileToCut(TypedDict):
    name: str  # as the user calls the file
    path: str
    recipe: str  # the key of all that decides the pieces, but for the file's bytes
    limit: int | None  # the bytes of text to take
    sha256: NotRequired[str]  # of a download. A local file is hashed here.
    stamp_only: NotRequired[bool]  # the planner did not know the file's hash, so it may have been cut before


class Item(JobItem, FileToCut):
    pass


def open_worker(job: Job) -> Worker:
    return partial(_make_pieces, job)


def _make_pieces(job: Job, item: Item) -> None:
    with nullcontext(item["sha256"]) if "sha256" in item else reading(job.ledger, item["path"]) as sha256:
        whole, limit = make_key("cut", sha256, item["recipe"]), item.get("limit")
        key = make_key("cut", sha256, item["recipe"], limit) if limit else whole
        # A file that is read only for its stamp needs no pieces: they may have been discarded on purpose.
        is_known = item.get("stamp_only") and not job.force and job.store.record("cut", key)
        if is_known or job.may_skip("cut", key):
            return
        made = _cut(job, item)
    # Only now is it certain that the bytes which were cut are those which were hashed.
    job.store.commit("cut", key, **made)
    if limit and sum(piece["bytes"] for piece in made["pieces"]) < limit:
        job.store.commit("cut", whole, **made)


def _cut(job: Job, item: Item) -> CutFacts:
    settings: Settings = job.settings
    unread = os.path.getsize(item["path"])
    dropped: Counter[str] = Counter()
    examples: dict[str, list[str]] = {}

    def skip(reason: str, where: str) -> None:
        dropped[reason] += 1
        if dropped[reason] <= EXAMPLES:
            examples.setdefault(reason, []).append(where)

    def count(size: int) -> None:
        nonlocal unread
        size = min(size, unread)  # a format with an index reads some blocks twice
        unread -= size
        job.progress.advance(size)

    def documents() -> Iterator[tuple[str, int, bytes]]:
        lacking = item.get("limit") or math.inf
        for document in read_documents(item["path"], item["name"], Reading.restore(settings["reading"]), skip, count):
            member, line, text = document
            # Decoding every text would be slow, and most show by their first byte that they are not blank.
            if text and (32 < text[0] < 128 or not text.decode().isspace()):
                yield document
                lacking -= len(text)
                if lacking <= 0:
                    return
            else:
                skip("empty", f"{member} line {line}".lstrip())

    stream, ends_piece = documents(), Boundaries(settings["shard_size"]).ends_piece

    def up_to_boundary(first: tuple[str, int, bytes], lines: LineNumbers) -> Iterator[list[bytes]]:
        batch, size = [], 0
        for member, line, text in chain([first], stream):
            batch.append(text)
            lines.add(member, line)
            if ends_piece(text):
                break
            size += len(text)
            if size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        yield batch

    files: Files = {}
    pieces: list[CutPiece] = []
    for number, first in enumerate(stream):
        lines = LineNumbers()
        piece = write_piece(job.store, up_to_boundary(first, lines))
        files[str(number)] = piece["file"]
        if file := lines.keep(job.store):
            files[lines_file(number)] = file
        pieces.append(
            {
                "content": piece["content"],
                "documents": piece["documents"],
                "bytes": piece["bytes"],
                "first_line": first[1],
            }
        )
    count(unread)  # what lay beyond the limit, or in other columns
    if unreadable := {reason: count for reason, count in dropped.items() if reason not in ("empty", "where")}:
        counts = ", ".join(f"{count:,} ({why}, first at {examples[why][0]})" for why, count in unreadable.items())
        job.say(f"{item['name']}: skipped {counts}")
    return {"files": files, "pieces": pieces, "dropped": dropped, "examples": examples}
