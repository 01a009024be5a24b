"""`keep`: which of a source's downloads and pieces of text nothing needs any more.

What is needed comes from planning the whole config on the side, so a command that asks for one dataset never discards
what another still lacks. Only objects of the store are discarded, and a user's own files are never among those.
"""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tokenonce.config.errors import UserError
from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.data.sources import Corpus, Piece, corpus
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Step, Subject
from tokenonce.plan.usage import ProjectFile, read_project
from tokenonce.store import Store
from tokenonce.store.keys import make_key
from tokenonce.store.records import StoredFile

if TYPE_CHECKING:
    from tokenonce.stages import discard

# Among a project's needs, `disposable/KEY` says that it needs the record KEY, but not that record's files.
DISPOSABLE = "disposable"


class Held(NamedTuple):
    """An object that a source leads to."""

    file: StoredFile
    record_key: str
    kept: bool  # by the setting
    needed: bool  # by work that is yet to be done


def discard_spare(plan: Planner, sources: list[str], ask_for_everything: Callable[[Planner], object]) -> None:
    """Ask to delete what these sources do not keep, and what none of the work of `ask_for_everything` needs."""
    in_use = cache(lambda: _in_use(plan, ask_for_everything))
    for name in sources:
        step = Step("discard", Subject("source", name))
        plan.work.pop(step, None)
        if not plan.config.sources[name].keeps_all and (paths := _spare(plan, step.subject, in_use)):
            item: discard.Item = {"key": make_key("discard", paths), "paths": paths}
            plan.want(step, item)


def _spare(plan: Planner, source: Subject, in_use: Callable[[], set[str]]) -> list[str]:
    unkept = [held for held in _objects(plan, source.name, corpus(plan, source.name)) if not held.kept]
    for held in unkept:
        plan.used[DISPOSABLE, held.record_key] = {}
    spare = {held.file["sha256"]: held.file["path"] for held in unkept if plan.store.holds(held.file)}
    try:
        spare = {sha256: path for sha256, path in spare.items() if sha256 not in in_use()}
    except UserError as error:
        plan.tell(f"{source}: nothing is discarded until this is mended: {error}")
        return []
    for folder, used in _other_projects(plan.store) if spare else ():
        if not used.isdisjoint(spare):
            plan.tell(f"{source}: some of its files stay in the store, for the project in {folder}")
            spare = {sha256: path for sha256, path in spare.items() if sha256 not in used}
    return sorted(spare.values())


def _in_use(plan: Planner, ask_for_everything: Callable[[Planner], object]) -> set[str]:
    """The hashes of the objects that this config keeps or needs."""
    side = plan.anew()
    ask_for_everything(side)
    used = set(side.to_read)
    for name in plan.config.sources:
        objects = _objects(side, name, corpus(side, name), _more_to_come(side, name))
        used.update(held.file["sha256"] for held in objects if held.kept or held.needed)
    return used


def _more_to_come(plan: Planner, source: str) -> bool:
    """Whether work may yet ask for the source's text that has not asked so far."""
    trained = [name for name, spec in plan.config.tokenizers.items() if spec.train and source in spec.train.sources]
    datasets = {name: spec for name, spec in plan.config.datasets.items() if source in spec.all_sources}
    # These read the text only once all of it is cleaned.
    selecting = [name for name, spec in datasets.items() if spec.dedup.method == "near" or spec.decontaminate]
    return (
        not (trained or datasets)  # no tokens stand for the text
        or not all(tokenizer(plan, name) for name in [*trained, *(spec.tokenizer for spec in datasets.values())])
        or not all(dataset(plan, name) for name in selecting)
    )


def _objects(plan: Planner, name: str, found: Corpus, more_to_come: bool = True) -> Iterator[Held]:
    """Of a piece that is needed, only the copy that is furthest along is."""
    source, store = plan.config.sources[name], plan.store

    def lacks_text(piece: Piece) -> bool:
        return (more_to_come or piece.needed) and not (piece.record and store.intact(piece.record))

    for file in found.files:
        cut = file.raw.cut
        to_cut = not cut or any(lacks_text(piece) and not store.holds(piece.raw["file"]) for piece in file.pieces)
        for record in file.raw.fetched:
            yield Held(record["files"]["raw"], record["key"], "raw" in source.keep, to_cut)
        for piece in file.pieces:
            assert cut
            yield Held(piece.raw["file"], cut["key"], source.keeps_all, lacks_text(piece))
            if piece.record:
                yield Held(
                    piece.record["files"]["text"], piece.key, "text" in source.keep, more_to_come or piece.needed
                )


def _other_projects(store: Store) -> Iterator[tuple[str, frozenset[str]]]:
    """The folder of each, and the hashes of the objects that it keeps, or may be working on."""
    for path in (store.root / "projects").glob("*.json"):
        with suppress(FileNotFoundError, ValueError):
            project = _read_project(path, path.stat().st_mtime_ns)
            folder, here = project["folder"], project["host"] == socket.gethostname()
            if folder != os.getcwd() and not (here and _deleted(folder)):
                yield folder, _hashes_used(store, path, path.stat().st_mtime_ns)


def _deleted(folder: str) -> bool:
    try:
        os.stat(folder)
    except OSError as error:
        return isinstance(error, FileNotFoundError)  # someone else's home may be closed to us
    return False


@lru_cache(100)
def _read_project(path: Path, changed: int) -> ProjectFile:
    return read_project(path)


@lru_cache(100)
def _hashes_used(store: Store, path: Path, changed: int) -> frozenset[str]:
    project = _read_project(path, changed)
    needs, hashes = set(project["needs"]), set[str]()
    for kind, _, key in (need.partition("/") for need in needs):
        if kind in ("raw", "cut", "clean") and (project["busy_since"] or f"{DISPOSABLE}/{key}" not in needs):
            record = store.record(kind, key)
            hashes.update(file["sha256"] for file in (record["files"].values() if record else ()))
    return frozenset(hashes)
