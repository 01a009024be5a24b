"""Showing lines and progress: as bars on a terminal, and as occasional lines in a log."""

import re
import shutil
from collections.abc import Sequence
from typing import TextIO

from tokenonce.workflow.progress import StepProgress

BAR_WIDTH = 20
FIRST_LINE_SECONDS, LEAST_LINE_SECONDS, MOST_LINE_SECONDS = 5, 10, 600
FINISHING_LINE_SECONDS = 60  # on Slurm, even the shortest job spends a while finishing
_CONTROLS = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")  # messages quote users' files, and a terminal would obey these


class Terminal:
    def __init__(self, stream: TextIO, has_bars: bool) -> None:
        self._stream, self._has_bars = stream, has_bars
        self._bars_shown = False
        self._next_line_at: dict[int, float] = {}  # by the identity of a step's progress

    def line(self, text: str) -> None:
        self.clear()
        self._write(_printable(text) + "\n")

    def clear(self) -> None:
        if self._bars_shown:
            self._bars_shown = False
            self._write("\x1b[J")

    def show(self, steps: Sequence[StepProgress], now: float) -> None:
        if self._has_bars:
            self._draw_bars(steps, now)
            return
        for step in steps:
            first_after = FINISHING_LINE_SECONDS if step.fraction == 1 else FIRST_LINE_SECONDS
            if step.began is not None and now >= self._next_line_at.get(id(step), step.began + first_after):
                self.line(f"{step.label}: {step.under_way(now)}")
                pause = min(max((now - step.began) / 2, LEAST_LINE_SECONDS), MOST_LINE_SECONDS)
                self._next_line_at[id(step)] = now + pause

    def _draw_bars(self, steps: Sequence[StepProgress], now: float) -> None:
        columns, rows = shutil.get_terminal_size()
        most = max(rows // 2, 1)
        shown = sorted(steps, key=lambda step: step.began is None)[:most]
        width = max((len(step.label) for step in shown), default=0)
        lines = [f"{step.label:<{width}} {_bar(step.fraction)} {step.under_way(now)}" for step in shown]
        lines += [f"and {len(steps) - most:,} more"] if len(steps) > most else []
        if not lines:
            self.clear()
            return
        # The cursor goes back above the bars, so that what the user's own rules print lands there and is never erased.
        drawn = "".join(f"{_printable(line)[: columns - 1]}\x1b[K\n" for line in lines)
        self._write(f"{drawn}\x1b[J\x1b[{len(lines)}A")
        self._bars_shown = True

    def _write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except (OSError, ValueError):  # a closed terminal or pipe must not end the work
            self._has_bars = False


def _bar(fraction: float | None) -> str:
    return f"[{'#' * round((fraction or 0) * BAR_WIDTH):<{BAR_WIDTH}}]"


def _printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
