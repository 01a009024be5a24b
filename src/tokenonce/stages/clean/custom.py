"""A user's own steps, run on the copies of their code and files that the key was made from."""

import contextlib
import importlib
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.stages.clean.verdict import Drop, Judge, Verdict
from tokenonce.store import Store
from tokenonce.store.usercode import lay_out

_PREFIX = "tokenonce-step-"


@contextlib.contextmanager
def among_copies(store: Store, steps: list[Json]) -> Iterator[None]:
    """Work and import there, in place of the project's folder. Modules load afresh, so no piece affects the next."""
    search_path = sys.path
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder:
        for step in steps:
            lay_out(store, step["files"], folder)
        sys.path = [folder, *(entry for entry in search_path if entry not in ("", os.getcwd()))]
        try:
            with contextlib.chdir(folder):
                yield
        finally:
            for name, module in list(sys.modules.items()):
                facts = getattr(module, "__dict__", {})
                if folder in f"{facts.get('__file__')} {facts.get('__path__')}":
                    del sys.modules[name]
            sys.path = search_path


def custom_judge(step: Json) -> Judge:
    module, _, name = step["entry"].partition(":")
    with _blaming(step, "could not be loaded"):
        function = getattr(importlib.import_module(module), name)

    def judge(text: str) -> Verdict:
        result = function(text, **step["args"])
        if isinstance(result, str):
            result.encode()  # a lone surrogate fails here, where the step can be named
            return result
        if result is None or isinstance(result, bool | np.bool_):
            return text if result else Drop("rejected")
        raise TypeError(f"it should return a text, True, False or None, not {type(result).__name__}")

    def judge_all(texts: list[str]) -> list[Verdict]:
        with _blaming(step, "failed"):
            return list(map(judge, texts))

    return judge_all


@contextlib.contextmanager
def _blaming(step: Json, what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if _PREFIX in frame.filename]
        where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        cure = (
            "List any file that it reads under `files`." if isinstance(error, OSError) else "Correct it and run again."
        )
        raise UserError(f"the step {step['entry']} {what}: {type(error).__name__}: {error}{where}. {cure}") from None
