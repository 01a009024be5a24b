"""Telling the store which of its records a project needs, so that nobody's `gc` takes them."""

import getpass
import os
import socket
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from tokenonce.config.errors import UserError
from tokenonce.plan.planner import Planner
from tokenonce.store import Store
from tokenonce.store.files import read_json, write_json
from tokenonce.store.keys import make_key


class Needs(TypedDict):
    needs: list[str]  # each as KIND/KEY
    busy: list[str]  # the commands that are at work, each as HOST:PID
    busy_since: float | None


class ProjectFile(Needs):
    folder: str
    configs: list[str]
    module: NotRequired[str]
    user: str
    host: str


def read_project(path: Path) -> ProjectFile:
    return cast(ProjectFile, read_json(path))


class Usage:
    """One file under `projects/` for each project folder, config file and Snakemake module."""

    def __init__(self, store: Store, config_files: Sequence[Path], module: str | None = None) -> None:
        self.store = store
        self.about = {"folder": os.getcwd(), "configs": [str(file.absolute()) for file in config_files]}
        self.about |= {"module": module} if module else {}
        self.path = store.root / "projects" / f"{make_key('project', self.about)[:24]}.json"
        # A command saves after each look at a result, so what is listed already must cost nothing.
        self._listed: set[str] | None = None
        self._records_seen, self._busy = 0, False
        self._me = f"{socket.gethostname()}:{os.getpid()}"  # two commands may run in one project

    def save(self, plan: Planner, busy: bool, complete: bool) -> None:
        """Record what `plan` found. Until it is `complete`, what the project needed before still counts."""
        for name, value in plan.to_note.items():
            plan.ledger.note(name, value)
        plan.to_note.clear()
        if self._listed is None:
            self._listed = set(self._read()["needs"])
        found = {f"{kind}/{key}" for kind, key in islice(plan.used, 0 if complete else self._records_seen, None)}
        self._records_seen = len(plan.used)
        if complete or busy != self._busy or not found <= self._listed:
            saved = self._read()
            self._listed = found if complete else found | self._listed | set(saved["needs"])
            self._busy = busy
            self._write(saved, self._listed, set() if complete else {*saved["busy"], *[self._me] * busy})

    def finish(self) -> None:
        saved = self._read()
        self._write(saved, set(saved["needs"]), set(saved["busy"]) - {self._me})

    def _read(self) -> Needs:
        try:
            return read_project(self.path)
        except FileNotFoundError:
            return {"needs": [], "busy": [], "busy_since": None}

    def _write(self, saved: Needs, needs: set[str], busy: set[str]) -> None:
        if (needs, busy) == (set(saved["needs"]), set(saved["busy"])):
            return
        # While a project is busy, whatever lands in the store may be its own and not listed yet.
        state: Needs = {
            "needs": sorted(needs),
            "busy": sorted(busy),
            "busy_since": (saved["busy_since"] or time.time()) if busy else None,
        }
        try:
            self.store.create()
            write_json(self.path, {**self.about, "user": _user(), "host": socket.gethostname(), **state})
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
