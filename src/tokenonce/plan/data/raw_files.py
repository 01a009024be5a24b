"""One file of a source, and the way to its pieces: fetch it if it is remote, then cut it.

Records outlive their files. So a file is fetched or cut only when something that is missing needs it.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

from tokenonce.config.errors import UserError
from tokenonce.config.reading import Reading
from tokenonce.data.readers import keyed_hint
from tokenonce.plan.data import downloads, room
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import make_key
from tokenonce.store.records import CutRecord, Record, StoredFile

if TYPE_CHECKING:
    from tokenonce.stages.cut.worker import FileToCut, Item, Settings


@dataclass(eq=False)
class Turn:
    """One look at a source. With `keep`, only `size` files may be on their way, so that the disk does not fill."""

    size: int | None
    files: list[RawFile] = field(default_factory=list)  # all of the source's
    start: int | None = None  # the first that this look takes in, if it does not take in all
    text_before: int = 0  # the bytes in the files before that one, if the source has a `limit`
    on_their_way: set[str] = field(default_factory=set)  # by name
    busy: set[str] = field(default_factory=set)  # those that work is wanted for, now or when their turn comes
    is_announced: bool = False

    def admits(self, name: str) -> bool:
        self.busy.add(name)
        if self.size is None or len(self.on_their_way) < self.size:
            self.on_their_way.add(name)
        return name in self.on_their_way

    def announce(self, plan: Planner, first: RawFile) -> None:
        """Once, in a look at all files. If the `first` to be fetched was cut before, all may be fetched again."""
        if self.start is None and not self.is_announced and (not first.cut or first is self.files[0]):
            self.is_announced, takes_part = True, plan.config.sources[first.subject.name].limit
            due = (file for file in self.files if takes_part or ((first.cut or not file.cut) and not file.held(plan)))
            room.announce(plan, first.subject, [file.download for file in due if file.download])


@dataclass(slots=True)
class RawFile:
    subject: Subject
    name: str  # a local file's path
    turn: Turn = field(repr=False)
    sha256: str | None = None  # None until a job has read it
    download: downloads.RemoteFile | None = None
    limit: int | None = None  # the bytes of text to take, where that may be less than all
    cut: CutRecord | None = None
    fetched: Sequence[Record] = ()  # records of the download: all of it, its head, or both
    stays_markup: bool = False  # an HTML file that was stored as it stands, before main text was extracted
    needed: bool = False  # whether any work has asked for its records' fields

    @property
    def size(self) -> int | None:
        if self.download:
            return self.download.size
        return os.path.getsize(self.name) if os.path.isfile(self.name) else None

    def held(self, plan: Planner) -> StoredFile | None:
        """Its download, if the store has that."""
        return next((record["files"]["raw"] for record in self.fetched if plan.store.intact(record)), None)

    def find_cut(self, plan: Planner, limit: int | None = None) -> CutRecord | None:
        """Look for the file's pieces, as far as `limit`."""
        self.limit, hashes = limit, [self.sha256] if self.sha256 else []
        if self.download:
            asked = [self.download, *([self._to_fetch(plan, self.download)] if limit else [])]
            self.fetched = [record for file in asked if (record := downloads.fetched(plan, file))]
            hashes = [record["files"]["raw"]["sha256"] for record in self.fetched]
        self.stays_markup = any(self._was_stored_as_markup(plan, sha256, limit) for sha256 in hashes)
        for sha256 in hashes:
            whole = plan.record("cut", self.cut_key(plan, sha256), "cut")
            if whole and (limit is None or text_bytes(whole) < limit):
                self.cut, self.limit = whole, None
            elif limit:
                self.cut = plan.record("cut", self.cut_key(plan, sha256, limit), "cut")
            if self.cut:
                break
        return self.cut

    def to_read(self, plan: Planner, step: Step) -> StoredFile | str | None:
        """Its download or its path, if `step` can read it now. A download that the store lacks is asked for."""
        if not self.turn.admits(self.name):
            return None
        if not self.download:
            if os.path.isfile(self.name):
                return self.name
            raise UserError(
                f"{self.subject}: {self.name} is gone, and the store lacks its text under these settings. "
                "Restore the file, or go back to the settings that it was prepared with."
            )
        if raw := self.held(plan):
            plan.to_read.setdefault(self.subject, set()).add(raw["sha256"])
        else:
            downloads.fetch(plan, self.subject, self._to_fetch(plan, self.download))
            plan.later(step)
            self.turn.announce(plan, self)
        return raw

    def need_cut(self, plan: Planner) -> None:
        source = plan.config.sources[self.subject.name]
        if self.cut and not source.keeps_all:
            again = "fetched" if self.download and "raw" not in source.keep else "read"
            plan.tell(f"{self.subject}: new work needs text that `keep` discarded, so its files are {again} again")
        if (where := self.to_read(plan, Step("cut", self.subject))) is None:
            return
        file: FileToCut = {"name": self.name, "recipe": self._recipe(plan), "limit": self.limit, "path": self.name}
        if self.stays_markup:
            file["as_text"] = True
        if isinstance(where, str):
            file["stamp_only"] = not self.sha256
        else:
            file |= {"path": str(plan.store.path(where)), "sha256": where["sha256"]}
        sha256 = file.get("sha256") or self.sha256
        # Each local file needs its own stamp, even where two are alike.
        key = self.cut_key(plan, sha256, self.limit) if sha256 else make_key("unread", self.name, file)
        settings = cut_settings(plan, self.subject.name)
        item: Item = {"key": key, **file}
        plan.want(Step("cut", self.subject), item, settings=settings, size=os.path.getsize(file["path"]))

    def cut_key(self, plan: Planner, sha256: str, limit: int | None = None) -> str:
        return make_key("cut", sha256, self._recipe(plan), *([limit] if limit else []))

    def _recipe(self, plan: Planner) -> str:
        source = self.subject.name
        hint = "" if self.stays_markup else keyed_hint(self.name, plan.config.sources[source].format)
        return _recipe(plan, source, hint)

    def _was_stored_as_markup(self, plan: Planner, sha256: str, limit: int | None) -> bool:
        source = plan.config.sources[self.subject.name]
        if keyed_hint(self.name, source.format) != "html" or source.extract != "fast":
            return False
        recipe = _recipe(plan, self.subject.name, "")
        return any(plan.cache.record("cut", make_key("cut", sha256, recipe, *part)) for part in ([], [limit]))

    def _to_fetch(self, plan: Planner, download: downloads.RemoteFile) -> downloads.RemoteFile:
        reading = cut_settings(plan, self.subject.name)["reading"]
        return downloads.head_of(download, reading, self.limit) if self.limit else download


def text_bytes(cut: CutRecord) -> int:
    return sum(piece["bytes"] for piece in cut["pieces"])


@once("source")
def cut_settings(plan: Planner, name: str) -> Settings:
    reading = plan.config.sources[name].keyed(*(setting.name for setting in fields(Reading)))
    reading.pop("extract", None)  # a later stage's
    return {"reading": reading, "shard_size": plan.config.shard_size}


@once("source")
def _recipe(plan: Planner, name: str, hint: str) -> str:
    """All that decides a file's pieces, but for its bytes."""
    return make_key("reading", cut_settings(plan, name), hint)
