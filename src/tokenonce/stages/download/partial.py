"""Unfinished downloads, as `partial/KEY/VERSION.HOST.PID` in the store.

No lock is taken, since cluster file systems do not honour them. Each process writes only the file with its own name.
It takes over a dead process's file by renaming it, and copies from one that may be alive.
"""

import os
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

from tokenonce.store import Store

ABANDONED_SECONDS = 2 * 3600  # longer than any wait of a live download
_HOST = socket.gethostname().replace(".", "-")


class Partial:
    """The first bytes of one version of a file. An empty version is one that cannot be recognised, so never resumed."""

    def __init__(self, store: Store, key: str) -> None:
        self.folder = store.root / "partial" / key
        self.version = ""
        self.spliced = False  # whether its bytes come from more than one response
        for other in sorted(self._all(), key=_size, reverse=True):
            self.version = other.name.partition(".")[0]
            with suppress(FileNotFoundError):  # its owner has finished, or a third process was first
                if other == self.path or _abandoned(other):
                    other.replace(self.path)
                else:
                    shutil.copyfile(other, self.path)
                break

    @property
    def path(self) -> Path:
        return self.folder / f"{self.version}.{_HOST}.{os.getpid()}"

    @property
    def size(self) -> int:
        return _size(self.path)

    def start_over(self, version: str) -> None:
        self.path.unlink(missing_ok=True)
        self.version, self.spliced = version, False
        while not self.path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # another process has just cleared the folder away
                self.path.touch()

    def resume_from(self, first_bytes: Path, version: str) -> None:
        self.start_over(version)
        shutil.copyfile(first_bytes, self.path)

    def clear(self) -> None:
        for other in self._all():
            if other == self.path or _abandoned(other):
                other.unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _all(self) -> list[Path]:
        return list(self.folder.glob("*.*.*"))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _abandoned(path: Path) -> bool:
    _, host, pid = path.name.split(".")
    try:
        if host == _HOST:
            with suppress(PermissionError):  # alive, and someone else's
                os.kill(int(pid), 0)
        return time.time() - path.stat().st_mtime > ABANDONED_SECONDS
    except (ProcessLookupError, FileNotFoundError):
        return True
