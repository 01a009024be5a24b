"""Telling the store which of its records a project needs, so that nobody's `gc` takes them."""

import getpass
import os
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tokenonce.errors import UserError
from tokenonce.files import read_json, write_json
from tokenonce.keys import Json, make_key
from tokenonce.plan.planner import Planner
from tokenonce.store import Store


class Usage:
    """One file under `projects/` for each project folder and config file."""

    def __init__(self, store: Store, config_files: Sequence[Path]) -> None:
        self.store = store
        self.about = {"folder": os.getcwd(), "configs": [str(file.absolute()) for file in config_files]}
        self.path = store.root / "projects" / f"{make_key('project', self.about)[:24]}.json"
        self._saved: Json | None = None

    def save(self, plan: Planner, busy: bool, complete: bool) -> None:
        """Record what `plan` found. Until it is `complete`, what the project needed before still counts."""
        for name, value in plan.to_note.items():
            plan.ledger.note(name, value)
        plan.to_note.clear()
        saved = self._read()
        needs = {f"{kind}/{key}" for kind, key in plan.used}
        if not complete:
            needs.update(saved["needs"])
        # While a project is busy, whatever lands in the store may be its own and not listed yet.
        busy_since = None if complete else saved["busy_since"]
        if busy and not busy_since:
            busy_since = time.time()
        if needs != set(saved["needs"]) or busy_since != saved["busy_since"]:
            self._write(sorted(needs), busy_since)

    def finish(self) -> None:
        if self._read()["busy_since"]:
            self._write(self._read()["needs"], None)

    def _read(self) -> Json:
        if self._saved is None:
            self._saved = {"needs": [], "busy_since": None}
            with suppress(FileNotFoundError):
                self._saved = read_json(self.path)
        return self._saved

    def _write(self, needs: list[str], busy_since: float | None) -> None:
        self._saved = {"needs": needs, "busy_since": busy_since}
        self.store.create()
        try:
            write_json(self.path, {**self.about, "user": _user(), "host": socket.gethostname(), **self._saved})
        except PermissionError:
            raise UserError(
                f"you may not write to the store {self.store.root}. To share one, its folders need a common group, "
                "`chmod -R g+rwX`, the setgid bit, and `umask 002` for everyone."
            ) from None


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's uid may have no name
        return str(os.getuid())
