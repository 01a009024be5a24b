"""The `cut` job: one pass over a raw file, which leaves pieces of text whose boundaries follow their content.

Cutting comes before cleaning so that one huge file does not make the slow stages serial.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain

from tokenonce.config.base import Json
from tokenonce.config.source import Reading
from tokenonce.data.lines import Origins
from tokenonce.data.pieces import BATCH_BYTES, write_piece
from tokenonce.data.readers import read_documents
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.cut.boundaries import Boundaries
from tokenonce.store.keys import make_key
from tokenonce.store.stamps import reading

EXAMPLES = 5  # of each reason for skipping a record


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    with nullcontext(item["sha256"]) if "sha256" in item else reading(job.ledger, item["path"]) as sha256:
        whole, limit = make_key("cut", sha256, item["recipe"]), item.get("limit")
        key = make_key("cut", sha256, item["recipe"], limit) if limit else whole
        # A file that is read only for its stamp needs no pieces: they may have been discarded on purpose.
        look_up = job.store.record if item.get("stamp_only") else job.store.finished
        if not job.force and look_up("cut", key):
            return
        made = _cut(job, item)
    # Only now is it certain that the bytes which were cut are those which were hashed.
    job.store.commit("cut", key, **made)
    if limit and sum(piece["bytes"] for piece in made["pieces"]) < limit:
        job.store.commit("cut", whole, **made)


def _cut(job: Job, item: Json) -> Json:
    dropped: Counter[str] = Counter()
    examples: dict[str, list[str]] = {}

    def skip(reason: str, where: str) -> None:
        dropped[reason] += 1
        if dropped[reason] <= EXAMPLES:
            examples.setdefault(reason, []).append(where)

    def documents() -> Iterator[tuple[str, int, bytes]]:
        lacking = item.get("limit") or math.inf
        for document in read_documents(item["path"], item["name"], Reading.restore(job.settings["reading"]), skip):
            member, line, text = document
            # Decoding every text would be slow, and most show by their first byte that they are not blank.
            if text and (32 < text[0] < 128 or not text.decode().isspace()):
                yield document
                lacking -= len(text)
                if lacking <= 0:
                    return
            else:
                skip("empty", f"{member} line {line}".lstrip())

    stream, ends_piece = documents(), Boundaries(job.settings["shard_size"]).ends_piece

    def batches(first: tuple[str, int, bytes], origins: Origins) -> Iterator[list[bytes]]:
        batch, size = [], 0
        for member, line, text in chain([first], stream):
            batch.append(text)
            origins.add(member, line)
            if ends_piece(text):
                break
            size += len(text)
            if size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        yield batch

    files: Json = {}
    pieces = []
    for number, first in enumerate(stream):
        origins = Origins()
        piece = write_piece(job.store, batches(first, origins))
        files[str(number)] = piece.pop("file")
        if file := origins.keep(job.store):
            files[f"{number}.origins"] = file
        pieces.append({**piece, "first_line": first[1]})
    if unreadable := {reason: count for reason, count in dropped.items() if reason not in ("empty", "where")}:
        counts = ", ".join(f"{count:,} ({why}, first at {examples[why][0]})" for why, count in unreadable.items())
        job.say(f"{item['name']}: skipped {counts}")
    return {"files": files, "pieces": pieces, "dropped": dropped, "examples": examples}
