"""One pass over a raw file, which another job can take up at the end of any piece."""

import math
import os
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from typing import TypedDict

from tokenonce.config.base import Json
from tokenonce.config.errors import readable_size
from tokenonce.config.source import Reading
from tokenonce.data.lines import LineNumbers, lines_file
from tokenonce.data.pieces import BATCH_BYTES, PAGE, has_text, write_piece
from tokenonce.data.readers import Bookmark, Joined, Page, read_documents
from tokenonce.data.skips import SkipLog
from tokenonce.job.job import Job
from tokenonce.job.savepoint import Savepoint
from tokenonce.stages.cut.boundaries import Boundaries
from tokenonce.store.records import CutFacts

Document = tuple[str, int, bytes]


class Settings(TypedDict):
    reading: Json  # a Reading, without its defaults
    shard_size: int


class CutSoFar(TypedDict):
    made: CutFacts
    bookmark: Json
    since_candidate: int
    read: int  # bytes of the file


class Cutter:
    def __init__(
        self, job: Job, savepoint: Savepoint[CutSoFar], path: str, name: str, limit: int | None, as_text: bool
    ) -> None:
        settings: Settings = job.settings
        saved = savepoint.load()
        if saved is None or not job.store.intact(saved["made"]):
            made: CutFacts = {"files": {}, "pieces": [], "dropped": {}, "examples": {}, "joined": 0}
            saved = {"made": made, "bookmark": {}, "since_candidate": 0, "read": 0}
        self._job, self._savepoint, self._name, self._size = job, savepoint, name, os.path.getsize(path)
        self._made, self._bookmark, self._read = saved["made"], Bookmark(**saved["bookmark"]), saved["read"]
        self._boundaries = Boundaries(settings["shard_size"], saved["since_candidate"])
        self._at_boundary, self._pages = False, 0  # of the latest piece
        self._skips = SkipLog(self._made)
        taken = sum(piece["bytes"] for piece in self._made["pieces"])
        if taken:
            job.progress.expect(self._size, self._read)
            job.say(f"{name}: the cut goes on after {readable_size(taken)} of text.")
        reading = Reading.restore(settings["reading"] | ({"format": "text"} if as_text else {}))
        read = read_documents(path, name, reading, self._skips.add, self._count, self._bookmark)
        self._documents = self._with_text(read, (limit or math.inf) - taken)

    def cut(self) -> CutFacts:
        for first in self._documents:
            self._add_piece(first)
            if self._at_boundary and self._savepoint.due:
                self._skips.flush()
                bookmark, since = asdict(self._bookmark), self._boundaries.since_candidate
                self._savepoint.save(
                    CutSoFar(made=self._made, bookmark=bookmark, since_candidate=since, read=self._read)
                )
        self._count(self._size)  # what lay beyond the limit, or in other columns
        self._skips.flush()
        return self._made

    def _add_piece(self, first: Document) -> None:
        files, pieces, lines = self._made["files"], self._made["pieces"], LineNumbers()
        piece = write_piece(self._job.store, self._up_to_boundary(first, lines))
        files[str(len(pieces))] = piece["file"]
        if file := lines.keep(self._job.store):
            files[lines_file(len(pieces))] = file
        pieces.append(
            {
                "content": piece["content"],
                "documents": piece["documents"],
                "bytes": piece["bytes"],
                "first_line": first[1],
            }
        )
        if self._pages:
            pieces[-1]["pages"], self._pages = self._pages, 0

    def _up_to_boundary(self, first: Document, lines: LineNumbers) -> Iterator[list[bytes]]:
        batch, size, ends_piece = [], 0, self._boundaries.ends_piece
        self._at_boundary = False
        for member, line, text in chain([first], self._documents):
            batch.append(text)
            lines.add(member, line)
            if ends_piece(text):
                self._at_boundary = True
                break
            size += len(text)
            if size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        yield batch

    def _with_text(self, documents: Iterator[Document], lacking: float) -> Iterator[Document]:
        for document in documents if lacking > 0 else ():
            member, line, text = document
            if type(text) is Joined and "joined" in self._made:
                self._made["joined"] += 1
            if type(text) is Page:
                self._pages += 1
                document = member, line, (text := PAGE + text)
            elif not has_text(text):
                self._skips.add("empty", f"{member} line {line}".lstrip())
                continue
            yield document
            lacking -= len(text)
            if lacking <= 0:
                return

    def _count(self, size: int) -> None:
        size = min(size, self._size - self._read)  # a format with an index reads some blocks twice
        self._read += size
        self._job.progress.advance(size)
