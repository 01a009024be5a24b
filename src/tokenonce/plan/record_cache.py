"""The project's copy of the records that it has one of for each piece, so that planning need not open them all.

Records land by rename and go by unlink, and both change their folder's times. So while a folder's stamp stands, the
copies of its records do, and there are only 256 folders of each kind. Where it has changed, each record's own stamp
decides. Nothing is remembered of a record that is absent, or of any record's files.
"""

import os
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from tokenonce.config.base import Json
from tokenonce.plan.packed import Packed, Shards, pack
from tokenonce.store import Store, stamps
from tokenonce.store.files import FORMAT_VERSION, replacing
from tokenonce.store.records import Record, by_kind

KINDS = frozenset({"pin", "raw", "cut", "extract", "recheck", "clean", "shard", "signatures", "overlap", "dataset"})
KINDS |= {"document_scores", "classified"}
FEW_RECORDS = 1024  # up to here, the folders are about as many, so each record's own stamp is checked
_HEADER = f"tokenonce records {FORMAT_VERSION}\n".encode()
# By kind. They grow with the documents that were dropped.
_FOR_INSPECT = {"cut": ("places",), "extract": ("examples", "positions"), "clean": ("examples", "positions")}
_UNSETTLED = 0  # in place of the stamp of a folder that has changed too lately for its times to be trusted


class _Copy(Packed):
    """A record, with its own stamp, and its folder's as it was when the record was last seen there."""

    __slots__ = ("folder_stamp", "key", "stamp")

    def __init__(self, key: str, text: bytes, stamp: int, folder_stamp: int) -> None:
        self.key, self.text, self.stamp, self.folder_stamp = key, text, stamp, folder_stamp

    def __getitem__(self, name: str) -> Any:
        return self.key if name == "key" else Packed.__getitem__(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(["key", *super().__iter__()])

    def __len__(self) -> int:
        return super().__len__() + 1


class RecordCache:
    def __init__(self, store: Store, path: Path) -> None:
        self._store, self._path = store, path
        self._copies: dict[str, dict[str, _Copy]] = defaultdict(dict)  # by kind and key
        self._folder_stamps: dict[tuple[str, str], int] = {}
        self._is_loaded = self._has_changed = self._trusts_folders = False

    @by_kind
    def record(self, kind: str, key: str) -> Record | None:
        """What `Store.record` would give, but for the fields that only `inspect` reads."""
        if kind not in KINDS:
            return self._store.record(kind, key)
        if not self._is_loaded:
            self._load()
        copy, folder_stamp = self._copies[kind].get(key), self._folder_stamp(kind, key)
        if kind == "dataset":  # its list of shards is long, and most commands have no use for it
            copy = self._checked(kind, key, copy, folder_stamp)
            return cast(Record, {**copy, "shards": Shards(self._store, key)}) if copy else None
        if not (copy and self._trusts_folders and copy.folder_stamp == folder_stamp != _UNSETTLED):
            copy = self._checked(kind, key, copy, folder_stamp)
        return cast(Record | None, copy)

    def look_again(self) -> None:
        """Jobs have ended, so folders may have changed."""
        self._folder_stamps.clear()

    def drop(self, kind: str, keys: Iterable[str]) -> None:
        """A job may have replaced these, and NFS can take a minute to show that in their stamps."""
        for key in keys if kind in KINDS else ():
            self._copies[kind].pop(key, None)

    def save(self, only: Iterable[tuple[str, str]] | None = None) -> None:
        """With `only`, the copies of all other records are given up."""
        if only is not None:
            self._keep_only(only)
        if not self._has_changed:
            return
        self.look_again()
        with suppress(OSError), replacing(self._path) as draft, draft.open("wb", buffering=1 << 20) as file:
            checksum = 0
            for line in self._lines():
                file.write(line)
                checksum = zlib.crc32(line, checksum)
            file.write(b"%d" % checksum)
        self._has_changed = False

    def _lines(self) -> Iterator[bytes]:
        yield _HEADER
        for kind, copies in self._copies.items():
            for key in [key for key, copy in copies.items() if copy.folder_stamp == _UNSETTLED]:
                self.record(kind, key)  # its folder may have settled since
            for key, copy in copies.items():
                yield f"{kind} {key} {copy.stamp} {copy.folder_stamp} ".encode() + copy.text + b"\n"

    def _keep_only(self, wanted: Iterable[tuple[str, str]]) -> None:
        kept: dict[str, dict[str, _Copy]] = defaultdict(dict)
        for kind, key in wanted:
            if kind in KINDS and (copy := self._copies[kind].pop(key, None)):
                kept[kind][key] = copy
        self._has_changed |= any(self._copies.values())
        self._copies = kept

    def _checked(self, kind: str, key: str, copy: _Copy | None, folder_stamp: int) -> _Copy | None:
        """Each stamp is taken before what it vouches for is read."""
        try:
            stamp = _stamp(os.stat(self._store.record_path(kind, key)))
        except FileNotFoundError:
            stamp = None
        if copy and copy.stamp == stamp:
            self._has_changed |= copy.folder_stamp != folder_stamp
            copy.folder_stamp = folder_stamp
            return copy
        self._copies[kind].pop(key, None)
        hook = _without_shards if kind == "dataset" else None
        if stamp is None or not (record := self._store.record(kind, key, hook)):
            return None
        left_out = ("key", "version", "shards", *_FOR_INSPECT.get(kind, ()))
        text = pack({name: value for name, value in record.items() if name not in left_out})
        copy = self._copies[kind][key] = _Copy(key, text, stamp, folder_stamp)
        self._has_changed = True
        self._count()
        return copy

    def _folder_stamp(self, kind: str, key: str) -> int:
        stamp = self._folder_stamps.get((kind, key[:2]))
        if stamp is None:
            stamp = _UNSETTLED
            with suppress(FileNotFoundError):
                status = os.stat(os.path.dirname(self._store.record_path(kind, key)))
                if time.time() - status.st_ctime > stamps.CLOCK_TICK_SECONDS:
                    stamp = _stamp(status)
            self._folder_stamps[kind, key[:2]] = stamp
        return stamp

    def _load(self) -> None:
        """A file that is damaged, or of another version, is as good as none."""
        self._is_loaded = True
        shared_int, checksum = lru_cache(None)(int), zlib.crc32(_HEADER)
        with suppress(OSError, ValueError), self._path.open("rb", buffering=1 << 20) as lines:
            for line in lines if lines.readline() == _HEADER else ():
                if line == b"%d" % checksum:
                    return self._count()
                checksum = zlib.crc32(line, checksum)
                kind, key, stamp, folder_stamp, text = line[:-1].split(b" ", 4)
                copy = _Copy(key.decode(), text, int(stamp), shared_int(folder_stamp))
                self._copies[kind.decode()][copy.key] = copy
        self._copies.clear()

    def _count(self) -> None:
        self._trusts_folders = sum(map(len, self._copies.values())) > FEW_RECORDS


def _without_shards(part: Json) -> object:
    return None if "first_document" in part else part


def _stamp(status: os.stat_result) -> int:
    return hash(tuple(stamps.stamp_of(status)))  # unlike that of a string, it is the same in every process
