"""`keep`: which of a source's downloads and pieces of text nothing needs any more.

What is needed comes from planning the whole config on the side, so a command that asks for one dataset never discards
what another still lacks. Only objects of the store are discarded, and a user's own files are never among those.
"""

import os
import socket
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tokenonce.config.errors import UserError
from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.data.raw_files import RawFile
from tokenonce.plan.data.scores import awaits_a_scorer, source_scores
from tokenonce.plan.data.shards import shards
from tokenonce.plan.data.sources import Piece, corpus
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.data.turns import follow
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.plan.usage import DISPOSABLE, ProjectFile, read_project
from tokenonce.store import Store
from tokenonce.store.keys import make_key
from tokenonce.store.records import StoredFile

if TYPE_CHECKING:
    from tokenonce.stages import discard

_NO_RECORD: Mapping[str, object] = {}


class Held(NamedTuple):
    """An object that a source leads to."""

    file: StoredFile
    record_key: str
    of: RawFile
    kept: bool  # by the setting
    needed: bool  # by work that is yet to be done


@dataclass
class Uses:
    """What a config has of one source's objects, by their hashes."""

    kept: set[str] = field(default_factory=set)
    needed: dict[str, bool] = field(default_factory=dict)  # for each of the others, whether work will read it


class Discards:
    """One command's. Like the planner, it looks again only at what work has changed."""

    def __init__(self, plan: Planner, ask_for_everything: Callable[[Planner], object]) -> None:
        self._plan, self._side, self._ask_for_everything = plan, plan.anew(), ask_for_everything
        self._uses: dict[str, Uses] = {}  # by source
        self._latest: dict[str, Uses] = {}  # the answer that was last taken into those

    def forget(self, subjects: Set[Subject]) -> None:
        self._side.forget(subjects)

    def want(self, sources: list[str]) -> None:
        """Ask to delete what these sources do not keep, and what none of the work of `ask_for_everything` needs."""
        plan = self._plan
        unkept = {name: _unkept(plan, name) for name in sources if not plan.config.sources[name].keeps_all}
        for name in unkept:
            plan.work.pop(Step("discard", Subject("source", name)), None)
        try:
            if plan.carried or any(unkept.values()):
                self._look()
        except UserError as error:
            for name in filter(unkept.get, unkept):
                plan.tell(f"{Subject('source', name)}: nothing is discarded until this is mended: {error}")
            return
        for name, held in unkept.items():
            if paths := self._spare(Subject("source", name), held):
                item: discard.Item = {"key": make_key("discard", paths), "paths": paths}
                plan.want(Step("discard", Subject("source", name)), item)

    def _look(self) -> None:
        side = self._side
        for name in self._uses:  # its first look takes in all files
            follow(side, self._plan, Subject("source", name))
        self._ask_for_everything(side)
        for name in side.config.sources:
            found = _uses(side, name, _more_to_come(side, name))
            if found is not self._latest.get(name):
                # The files of other turns go on counting as they last did.
                self._latest[name], uses = found, self._uses.setdefault(name, Uses())
                uses.kept |= found.kept
                uses.needed |= found.needed

    def _spare(self, source: Subject, unkept: dict[str, Held]) -> list[str]:
        def is_spare(sha256: str) -> bool:
            return (  # one that the side plan has not seen yet stays
                self._uses[source.name].needed.get(sha256) is False
                and not any(sha256 in uses.kept or uses.needed.get(sha256) for uses in self._uses.values())
                and not any(sha256 in hashes for hashes in self._side.to_read.values())
            )

        spare = set(filter(is_spare, unkept))
        for folder, used in _other_projects(self._plan.store) if spare else ():
            if not used.isdisjoint(spare):
                self._plan.tell(f"{source}: some of its files stay in the store, for the project in {folder}")
                spare -= used
        for file in (unkept[sha256].of for sha256 in spare):
            file.turn.busy.add(file.name)
        return sorted(unkept[sha256].file["path"] for sha256 in spare)


@once("source")
def _unkept(plan: Planner, name: str) -> dict[str, Held]:
    """The objects that are in the store although the setting does not keep them, by their hashes."""
    found = {}
    for held in _objects(plan, name, more_to_come=False):
        if not held.kept:
            plan.used[DISPOSABLE, held.record_key] = _NO_RECORD
            if held.file["sha256"] not in found and plan.store.holds(held.file):
                found[held.file["sha256"]] = held
    return found


@once("source")
def _uses(plan: Planner, name: str, more_to_come: bool) -> Uses:
    for spec in plan.config.datasets.values():
        if name in spec.all_sources and not more_to_come:
            shards(plan, name, spec.tokenizer)  # which marks the pieces that it needs
    source_scores(plan, name)
    uses = Uses()
    for held in _objects(plan, name, more_to_come):
        sha256 = held.file["sha256"]
        if held.kept:
            uses.kept.add(sha256)
        else:
            uses.needed[sha256] = held.needed or uses.needed.get(sha256, False)
    return uses


def _more_to_come(plan: Planner, source: str) -> bool:
    """Whether work may yet ask for the source's text that has not asked so far."""
    trained = [name for name, spec in plan.config.tokenizers.items() if spec.train and source in spec.train.sources]
    datasets = {name: spec for name, spec in plan.config.datasets.items() if source in spec.all_sources}
    # These read the text only once all of it is cleaned.
    selecting = [name for name, spec in datasets.items() if spec.dedup.method == "near" or spec.decontaminate]
    return (
        not (trained or datasets)  # no tokens stand for the text
        or not all(tokenizer(plan, name) for name in [*trained, *(spec.tokenizer for spec in datasets.values())])
        or awaits_a_scorer(plan, source)
        or not all(dataset(plan, name) for name in selecting)
    )


def _objects(plan: Planner, name: str, more_to_come: bool) -> Iterator[Held]:
    """Of a piece that is needed, only the copy that is furthest along is."""
    source, store = plan.config.sources[name], plan.store

    def lacks_text(piece: Piece) -> bool:
        is_wanted = not source.keeps_all and (more_to_come or piece.needed)
        return is_wanted and not (piece.record and store.intact(piece.record))

    for file in corpus(plan, name).files:
        raw, lacking = file.raw, {piece.number for piece in file.pieces if lacks_text(piece)}
        lacking_raw = {number for number in lacking if not file.pieces[number].is_extracted(plan)}
        for record in raw.fetched:
            to_cut = not raw.cut or not all(store.holds(file.pieces[number].raw["file"]) for number in lacking_raw)
            yield Held(record["files"]["raw"], record["key"], raw, "raw" in source.keep, to_cut or raw.needed)
        for piece in file.pieces:
            assert raw.cut
            yield Held(piece.raw["file"], raw.cut["key"], raw, source.keeps_all, piece.number in lacking_raw)
            if piece.extracted and (found := piece.extracted.record):
                yield Held(found["files"]["text"], found["key"], raw, source.keeps_all, piece.number in lacking)
            if piece.record:
                is_needed = more_to_come or piece.needed
                yield Held(piece.record["files"]["text"], piece.key, raw, "text" in source.keep, is_needed)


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
        if kind in ("raw", "cut", "extract", "clean") and (project["busy_since"] or f"{DISPOSABLE}/{key}" not in needs):
            record = store.record(kind, key)
            hashes.update(file["sha256"] for file in (record["files"].values() if record else ()))
    return frozenset(hashes)
