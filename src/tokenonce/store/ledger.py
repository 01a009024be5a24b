"""A project's memory of the world outside the store: file stamps, the files under a glob, pinned revisions.

Each process appends to a journal of its own, so jobs need no lock and a killed one keeps what it had learnt.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenonce.store.files import FORMAT_VERSION, check_version, write_text

PROJECT_FOLDER = Path(".tokenonce")


class Ledger:
    def __init__(self, folder: Path = PROJECT_FOLDER / "ledger") -> None:
        self.folder = folder
        self._journal: Path | None = None
        self._entries: dict[str, Any] | None = None
        self._journals_read: list[Path] = []

    def get(self, name: str) -> Any:
        return self._read().get(name)

    def note(self, name: str, value: Any) -> None:
        if self._entries is not None:
            if self._entries.get(name) == value:
                return
            self._entries[name] = value
        if self._journal is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._journal = self._new_journal()
        with self._journal.open("a", encoding="utf-8") as file:
            file.write(_line({name: value}))

    def compact(self) -> None:
        entries = self._read()
        if len(self._journals_read) > 1:
            # Under the newest name read, so that what others have written since still wins.
            write_text(self._journals_read.pop(), _line(entries))
            while self._journals_read:
                self._journals_read.pop().unlink(missing_ok=True)

    def _new_journal(self) -> Path:
        # Numbered, not dated: the clocks of nodes differ.
        last = max((int(path.name.partition("-")[0]) for path in self.folder.glob("*.jsonl")), default=0)
        return self.folder / f"{last + 1:09}-{os.getpid()}-{time.time_ns():x}.jsonl"

    def _read(self) -> dict[str, Any]:
        if self._entries is None:
            self._entries = {}
            self._journals_read = sorted(self.folder.glob("*.jsonl"))
            for journal in self._journals_read:
                # A killed writer leaves half a last line; another reader may have compacted the journal away.
                with suppress(FileNotFoundError, ValueError), journal.open("rb") as lines:
                    for line in lines:
                        self._entries.update(check_version(json.loads(line), journal)["entries"])
        return self._entries


def _line(entries: dict[str, Any]) -> str:
    return json.dumps({"version": FORMAT_VERSION, "entries": entries}) + "\n"
