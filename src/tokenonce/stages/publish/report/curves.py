"""The logs of all runs as line charts, laid out here and drawn as SVG by the template."""

import json
import math
from collections.abc import Callable, Sequence

import numpy as np

from tokenonce.config.base import Json
from tokenonce.stages.publish.report.formatting import short_count
from tokenonce.store import Store

POINTS, FEWEST_POINTS, ALL_POINTS = 400, 30, 8000  # of one curve, and of one chart
LEFT, RIGHT, TOP, BOTTOM = 58, 22, 10, 40  # margins
Curves = dict[str, np.ndarray]  # by the log's field: rows of tokens and values


def charts(store: Store, runs: list[Json], spikes: Sequence[Json] = ()) -> dict[str, Json]:
    trained = [run for run in runs if run["log"]]
    if not trained:
        return {}
    most = min(POINTS, max(ALL_POINTS // len(trained), FEWEST_POINTS))
    curves = [(run, _read(store, run, most)) for run in trained]
    return {
        "loss": _chart(curves, "loss", 1040, 340, "{:g}".format, dots="validation_loss", marks=spikes),
        "rate": _chart(curves, "learning_rate", 510, 210, "{:.2g}".format, from_zero=True),
        "speed": _chart(curves, "tokens_per_second", 510, 210, short_count, from_zero=True),
    }


def _read(store: Store, run: Json, most: int) -> Curves:
    points: dict[str, list[float]] = {"loss": [], "learning_rate": [], "tokens_per_second": [], "validation_loss": []}
    with store.path(run["log"]).open("rb") as log:
        for line in map(json.loads, log):
            for field, found in points.items():
                if line.get(field) is not None and math.isfinite(line[field]):
                    found += line["tokens"], line[field]
    if "loss" in (final := run["metrics"].get("validation", {})):
        points["validation_loss"] += run["tokens"], final["loss"]
    limits = {"validation_loss": FEWEST_POINTS}
    return {field: thinned(np.reshape(found, (-1, 2)), limits.get(field, most)) for field, found in points.items()}


def thinned(points: np.ndarray, most: int) -> np.ndarray:
    """The first and last point, and between them the means of neighbours."""
    if len(points) <= most:
        return points
    return np.stack([points[0], *(group.mean(0) for group in np.array_split(points[1:-1], most - 2)), points[-1]])


def ticks(low: float, high: float, count: int) -> list[float]:
    """About `count` round numbers, from `low` or below to `high` or above."""
    span = high - low or abs(high) or 1
    power = 10.0 ** math.floor(math.log10(span / count))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * (count + 1) >= span)
    first = math.floor(low / step)
    return [number * step for number in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def _chart(
    curves: list[tuple[Json, Curves]],
    field: str,
    width: int,
    height: int,
    label: Callable[[float], str],
    dots: str | None = None,
    from_zero: bool = False,
    marks: Sequence[Json] = (),
) -> Json:
    marked = np.reshape([(mark["tokens"], mark[field]) for mark in marks], (-1, 2))  # a thinned curve lies below them
    shown = np.concatenate([marked, *(of_run[name] for _, of_run in curves for name in (field, dots) if name)])
    if not len(shown):
        shown = np.zeros((1, 2))
    last = max(shown[:, 0].max(), 1)
    x_ticks = [tick for tick in ticks(0, last, width // 120) if tick <= last]
    y_ticks = ticks(0 if from_zero else shown[:, 1].min(), shown[:, 1].max(), height // 55)

    def x(tokens: float) -> float:
        return round(float(LEFT + tokens / last * (width - LEFT - RIGHT)), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (y_ticks[0], y_ticks[-1]), (height - BOTTOM, TOP))), 1)

    return {
        "width": width,
        "height": height,
        "box": {"left": LEFT, "right": width - RIGHT, "bottom": height - BOTTOM},
        "x_ticks": [(x(tick), short_count(tick)) for tick in x_ticks],
        "y_ticks": [(y(tick), label(tick)) for tick in y_ticks],
        "marks": [(x(mark["tokens"]), y(mark[field]), mark) for mark in marks],
        "lines": [
            {
                "run": run,
                # The first point twice, so that a single step shows as a dot.
                "points": " ".join(f"{x(tokens)},{y(value)}" for tokens, value in [*of_run[field][:1], *of_run[field]]),
                "dots": [(x(tokens), y(value), value) for tokens, value in of_run[dots]] if dots else [],
            }
            for run, of_run in curves
        ],
    }
