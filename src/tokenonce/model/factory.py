"""Calling a user's factory on the copies of its code and files that the key was made from."""

import contextlib
import functools
import importlib
import inspect
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import nn

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.store import Store
from tokenonce.store.usercode import lay_out

_folders: dict[str, tempfile.TemporaryDirectory[str]] = {}  # kept until exit: TorchScript and tracebacks read source


def call_factory(store: Store, origin: Json) -> nn.Module:
    factory = origin["factory"]
    module_name, _, function_name = factory["entry"].rpartition(":")
    with _inside(_folder_with(store, factory["files"])):
        try:
            function: Any = functools.reduce(getattr, function_name.split("."), importlib.import_module(module_name))
            module = function(**_derived_arguments(function, origin) | factory["args"])
        except Exception as error:
            raise UserError(
                f"the factory {factory['entry']} failed: {describe(error)}. "
                "It runs among copies of its code and of `files`, so list there any file that it reads."
            ) from None
    if not isinstance(module, nn.Module):
        raise UserError(f"the factory {factory['entry']} should return a torch module, not {type(module).__name__}.")
    return module.float()


def describe(error: BaseException) -> str:
    """An error in one line, with where it arose if that is in a factory's code."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(tuple(each.name for each in _folders.values()))]
    lines = str(error).strip().splitlines() or [""]
    # TorchScript puts its own traceback first.
    text = lines[-1] if "TorchScript" in str(error) else " ".join(line.strip() for line in lines[:3])
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {text.rstrip('.')}{where}"


def _derived_arguments(function: Any, origin: Json) -> Json:
    offered = {"vocab_size": origin["tokenizer"]["vocab_size"], "sequence_length": origin["length"]}
    parameters = inspect.signature(function).parameters.values()
    return {
        each.name: offered[each.name] for each in parameters if offered.get(each.name) and each.default is each.empty
    }


def _folder_with(store: Store, files: Json) -> str:
    content = repr({name: file["sha256"] for name, file in files.items()})
    if content not in _folders:
        folder = tempfile.TemporaryDirectory(prefix="tokenonce-factory-")
        lay_out(store, files, folder.name)
        _folders[content] = folder
    return _folders[content].name


@contextlib.contextmanager
def _inside(folder: str) -> Iterator[None]:
    """Work in `folder` and import from it, in place of the project's folder and of any other factory's."""
    others = tuple(each.name for each in _folders.values() if each.name != folder)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(others):
            del sys.modules[name]
    sys.path[:] = [folder, *(entry for entry in sys.path if entry not in (folder, "", os.getcwd(), *others))]
    with contextlib.chdir(folder):
        yield
