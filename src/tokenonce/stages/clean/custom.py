"""A user's own steps, run on the copies of their code and files that the key was made from."""

import contextlib
import importlib
import sys
from collections.abc import Iterator

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.stages.clean.verdict import Drop, Judge, Verdict
from tokenonce.store import Store
from tokenonce.store.records import UserCode
from tokenonce.store.usercode import copy_out, forget_modules, place_in_copies, search_path


@contextlib.contextmanager
def among_copies(store: Store, steps: list[UserCode]) -> Iterator[None]:
    """Work and import there, in place of the project's folder. Modules load afresh, so no piece affects the next."""
    usual_path = sys.path
    with copy_out(store, {place: file for step in steps for place, file in step["files"].items()}) as folder:
        sys.path = search_path(folder)
        try:
            with contextlib.chdir(folder):
                yield
        finally:
            forget_modules(folder)
            sys.path = usual_path


def custom_judge(step: UserCode) -> Judge:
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
def _blaming(step: UserCode, what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        where = place_in_copies(error)
        cure = (
            "List any file that it reads under `files`." if isinstance(error, OSError) else "Correct it and run again."
        )
        raise UserError(f"the step {step['entry']} {what}: {type(error).__name__}: {error}{where}. {cure}") from None
