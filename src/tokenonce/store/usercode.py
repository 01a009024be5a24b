"""Running a user's code from the store's copies of it, so that what runs is what the key was made from."""

import contextlib
import importlib
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from tokenonce.config.errors import UserError
from tokenonce.store import Store
from tokenonce.store.keys import file_sha256
from tokenonce.store.records import Files, UserCode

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


@contextlib.contextmanager
def among_copies(store: Store, functions: list[UserCode]) -> Iterator[None]:
    """Work and import there, in place of the project's folder. Modules load afresh, so no piece affects the next."""
    usual_path = sys.path
    with copy_out(store, {place: file for code in functions for place, file in code["files"].items()}) as folder:
        sys.path = search_path(folder)
        try:
            with contextlib.chdir(folder):
                yield
        finally:
            forget_modules(folder)
            sys.path = usual_path


def load_function(role: str, code: UserCode) -> Callable[..., Any]:
    """Use it `among_copies`. `role` is what messages call the function."""
    module, _, name = code["entry"].partition(":")
    with blaming(role, code, "could not be loaded"):
        return getattr(importlib.import_module(module), name)


@contextlib.contextmanager
def blaming(role: str, code: UserCode, what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        where = place_in_copies(error)
        cure = (
            "List any file that it reads under `files`." if isinstance(error, OSError) else "Correct it and run again."
        )
        raise UserError(f"the {role} {code['entry']} {what}: {type(error).__name__}: {error}{where}. {cure}") from None
