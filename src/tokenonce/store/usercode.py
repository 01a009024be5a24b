"""Running a user's code from the store's copies of it, so that what runs is what the key was made from."""

import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Collection
from pathlib import Path

from tokenonce.config.errors import UserError
from tokenonce.store import Store
from tokenonce.store.keys import file_sha256
from tokenonce.store.records import Files

_PREFIX = "tokenonce-code-"


def copy_out(store: Store, files: Files) -> tempfile.TemporaryDirectory[str]:
    """A folder with a copy of each file, at the path that is its name."""
    folder = tempfile.TemporaryDirectory(prefix=_PREFIX)
    for place, file in files.items():
        copy = Path(folder.name, place)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(store.path(file), copy)
        if file_sha256(copy) != file["sha256"]:  # this is code, and others may write to the store
            folder.cleanup()
            raise UserError(f"the store's copy of {place} has changed. Remove {store.path(file)} and run again.")
    return folder


def search_path(folder: str, without: Collection[str] = ()) -> list[str]:
    """A `sys.path` that has `folder` in place of the project's folder."""
    return [folder, *(entry for entry in sys.path if entry not in (folder, "", os.getcwd(), *without))]


def forget_modules(folder: str) -> None:
    """Make the next import of any module that came from `folder` load it afresh."""
    for name, module in list(sys.modules.items()):
        facts = getattr(module, "__dict__", {})  # asking a lazy module for an attribute would import things
        if folder in f"{facts.get('__file__')} {facts.get('__path__')}":
            del sys.modules[name]


def place_in_copies(error: BaseException) -> str:
    """Where in a user's code an error arose, as in " (filters.py, line 3)"; or "" if it was elsewhere."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if _PREFIX in frame.filename]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
