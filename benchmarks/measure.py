"""What the benchmarks share: measuring a command, and printing a table. Standard library only."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Measured:
    wall: float  # seconds
    cpu: float  # user and system seconds of the command and of every descendant that was waited for
    peak: int  # resident bytes of the largest single process; on Linux at least those of the caller, so keep it small
    output: str  # standard output and standard error together

    def cells(self) -> list[str]:
        return [f"{self.wall:.1f}", f"{self.cpu:.1f}", f"{self.peak / 1e6:.0f}"]


COLUMNS = ["Wall (s)", "CPU (s)", "Peak memory (MB)"]  # the headings of `Measured.cells`


def measure(command: list, cwd: str | os.PathLike | None = None, env: dict[str, str] | None = None) -> Measured:
    """Run a command to its end, with `env` added to the environment. If it fails, exit with its output."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            words, cwd=cwd, env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read().decode(errors="replace")
    if process.returncode:
        sys.exit(f"{output[-4000:]}\n{' '.join(words)} ended with status {process.returncode}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(wall, usage.ru_utime + usage.ru_stime, peak, output)


def print_table(headings: list[str], rows: list[list]) -> None:
    """A Markdown table whose first column names the row, and whose others hold figures."""
    rule = ["---", *["---:"] * (len(headings) - 1)]
    for row in (headings, rule, *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
