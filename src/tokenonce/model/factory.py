"""Calling a user's factory on the copies of its code and files that the key was made from."""

import contextlib
import functools
import importlib
import inspect
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from torch import nn

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.model.origin import Origin
from tokenonce.store import Store
from tokenonce.store.records import Files
from tokenonce.store.usercode import copy_out, forget_modules, place_in_copies, search_path

_folders: dict[str, tempfile.TemporaryDirectory[str]] = {}  # kept until exit: TorchScript and tracebacks read source


def call_factory(store: Store, origin: Origin) -> nn.Module:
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
    lines = str(error).strip().splitlines() or [""]
    # TorchScript puts its own traceback first.
    text = lines[-1] if "TorchScript" in str(error) else " ".join(line.strip() for line in lines[:3])
    return f"{type(error).__name__}: {text.rstrip('.')}{place_in_copies(error)}"


def _derived_arguments(function: Any, origin: Origin) -> Json:
    offered = {"vocab_size": origin["tokenizer"]["vocab_size"], "sequence_length": origin["length"]}
    parameters = inspect.signature(function).parameters.values()
    return {
        parameter.name: offered[parameter.name]
        for parameter in parameters
        if offered.get(parameter.name) and parameter.default is parameter.empty
    }


def _folder_with(store: Store, files: Files) -> str:
    content = repr({name: file["sha256"] for name, file in files.items()})
    if content not in _folders:
        _folders[content] = copy_out(store, files)
    return _folders[content].name


@contextlib.contextmanager
def _inside(folder: str) -> Iterator[None]:
    """Work in `folder` and import from it, in place of the project's folder and of any other factory's."""
    others = [copies.name for copies in _folders.values() if copies.name != folder]
    for other in others:
        forget_modules(other)
    sys.path[:] = search_path(folder, without=others)
    with contextlib.chdir(folder):
        yield
