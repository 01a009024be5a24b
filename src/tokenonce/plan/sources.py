"""From a source's files to pieces of cleaned text.

Records outlive their files. So a raw file, a piece or its text is asked for only when something that is missing needs it.
"""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from tokenonce.errors import UserError
from tokenonce.keys import Json, make_key
from tokenonce.plan import remote
from tokenonce.plan.cleaning import cleaning_settings, review
from tokenonce.plan.local import absent_files, present_files
from tokenonce.plan.planner import Planner, Subject, once
from tokenonce.readers import format_hint
from tokenonce.spec.source import Reading
from tokenonce.stamps import known_sha256


@dataclass
class RawFile:
    subject: Subject
    name: str  # a local file's path
    settings: Json  # of the `cut` job
    sha256: str | None = None  # None until a job has read it
    download: remote.RemoteFile | None = None
    cut: Json | None = None
    pieces: list["Piece"] = field(default_factory=list)

    def need_cut(self, plan: Planner) -> None:
        item = {"name": self.name, "recipe": _recipe(plan, self.subject.name, format_hint(self.name))}
        if self.download:
            raw = remote.fetched(plan, self.download)
            if raw is None or not plan.store.intact(raw):
                remote.fetch(plan, self.subject, self.download)
                plan.later("cut", self.subject)
                return
            item |= {"path": str(plan.store.path(raw["files"]["raw"])), "sha256": raw["files"]["raw"]["sha256"]}
        elif os.path.isfile(self.name):
            item["path"] = self.name
        else:
            raise UserError(
                f"{self.subject}: {self.name} is gone, and the store lacks its text under these settings. "
                "Restore the file, or go back to the settings that it was prepared with."
            )
        # Each local file needs its own stamp, even where two are alike.
        key = self.cut_key(plan) if self.sha256 else make_key("unread", self.name, item["recipe"])
        plan.want("cut", self.subject, key, item, settings=self.settings, size=os.path.getsize(item["path"]))

    def cut_key(self, plan: Planner) -> str:
        return make_key("cut", self.sha256, _recipe(plan, self.subject.name, format_hint(self.name)))


@dataclass
class Piece:
    file: RawFile
    number: int
    raw: Json  # as pieces.py describes one
    settings: Json  # of the `clean` job
    key: str  # of its `clean` record
    record: Json | None

    @property
    def text(self) -> Json:
        """The cleaned piece, as pieces.py describes one."""
        assert self.record
        return {"file": self.record["files"]["text"], **{n: self.record[n] for n in ("content", "documents", "bytes")}}

    @property
    def provenance(self) -> tuple[str, str, int, str]:
        """What leads back to the raw text: the file's name, its `cut` key, this piece's number and `clean` key."""
        assert self.file.cut
        return self.file.name, self.file.cut["key"], self.number, self.key

    def need_text(self, plan: Planner) -> bool:
        """Whether the cleaned text is there. If not, it is asked for."""
        if self.record and plan.store.intact(self.record):
            return True
        if plan.store.holds(self.raw["file"]):
            item = {"piece": self.raw}
            plan.want("clean", self.file.subject, self.key, item, settings=self.settings, size=self.raw["bytes"])
        else:
            self.file.need_cut(plan)
            plan.later("clean", self.file.subject)
        return False


@dataclass
class Corpus:
    """A source, as far as it is cleaned."""

    files: list[RawFile]
    complete: bool

    def pieces(self) -> Iterator[Piece]:
        """Those that are cleaned."""
        return (piece for file in self.files for piece in file.pieces if piece.record)

    def funnel(self) -> Json:
        """read = kept + dropped, in documents."""
        dropped: Counter[str] = Counter()
        for record in [*(file.cut for file in self.files), *(piece.record for piece in self.pieces())]:
            if record and record["dropped"]:
                dropped.update(record["dropped"])
        kept = sum(piece.record["documents"] for piece in self.pieces() if piece.record)
        return {"read": kept + dropped.total(), "kept": kept, "dropped": dict(dropped)}


@once
def corpus(plan: Planner, name: str) -> Corpus:
    subject = Subject("source", name)
    files, complete = _cut_files(plan, subject)
    cleaning = cleaning_settings(plan, name)
    if cleaning is None:
        files, complete = [], False
    else:
        recipe = make_key("cleaning", cleaning[0])
        for file in files:
            for number, facts in enumerate(file.cut["pieces"] if file.cut else ()):
                assert file.cut
                key, raw = (
                    make_key("clean", facts["content"], recipe),
                    {**facts, "file": file.cut["files"][str(number)]},
                )
                file.pieces.append(Piece(file, number, raw, cleaning[1], key, plan.known("clean", "clean", key)))
    if not complete:
        plan.later("clean", subject)
    uncleaned = [piece for file in files for piece in file.pieces if not piece.record]
    for piece in uncleaned:
        piece.need_text(plan)
    found = Corpus(files, complete and not uncleaned)
    if found.complete:
        funnel = found.funnel()
        review(plan, name, funnel["read"], funnel["dropped"])
    return found


def _cut_files(plan: Planner, subject: Subject) -> tuple[list[RawFile], bool]:
    """A source's files, and whether they are all known and cut."""
    source, settings = plan.config.sources[subject.name], _cut_settings(plan, subject.name)

    def find_cuts(files: list[RawFile]) -> bool:
        for file in files:
            file.cut = plan.known("cut", "cut", file.cut_key(plan)) if file.sha256 else None
            if file.cut is None:
                file.need_cut(plan)
        return all(file.cut for file in files)

    if not source.path:
        downloads = remote.remote_files(plan, subject, source)
        if downloads is None:
            plan.later("cut", subject)
            return [], False
        files = []
        for download in downloads:
            raw = remote.fetched(plan, download)
            files.append(RawFile(subject, download.name, settings, raw and raw["files"]["raw"]["sha256"], download))
        return files, find_cuts(files)

    paths = present_files(plan, subject, source)
    files = [RawFile(subject, path, settings, known_sha256(plan.ledger, path)) for path in paths]
    if not find_cuts(files):
        return files, False

    def text_of(path: str, sha256: str) -> object:
        cut = plan.store.record("cut", RawFile(subject, path, settings, sha256).cut_key(plan))
        return tuple(piece["content"] for piece in cut["pieces"]) if cut else sha256

    present = {file.name: str(file.sha256) for file in files}
    absent = absent_files(plan, subject, source, present, text_of)
    gone = [RawFile(subject, path, settings, sha256) for path, sha256 in absent.items()]
    complete = find_cuts(gone)
    return sorted(files + gone, key=lambda file: file.name) if files and gone else files + gone, complete


def _cut_settings(plan: Planner, name: str) -> Json:
    reading = plan.config.sources[name].keyed(*(setting.name for setting in fields(Reading)))
    return {"reading": reading, "shard_size": plan.config.shard_size}


@once
def _recipe(plan: Planner, name: str, hint: str) -> str:
    """All that decides a file's pieces, but for its bytes."""
    return make_key("reading", _cut_settings(plan, name), hint)
