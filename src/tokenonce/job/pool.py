"""Spreading a job's items over the cores that Slurm gave it."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError

_inherited: list[Callable[[Json], None]] = []  # forked workers find the function here, so it is never pickled


def run_in_processes(function: Callable[[Json], None], items: list[Json], workers: int) -> None:
    _inherited[:] = [function]
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        try:
            for _ in pool.map(_call, items):
                pass
        except BrokenProcessPool:
            raise UserError(
                "a worker was killed, most likely for want of memory. Raise `memory` in the cluster file, or use "
                "fewer cores."
            ) from None


def _call(item: Json) -> None:
    _inherited[0](item)
