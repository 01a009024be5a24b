"""A source's scores as the report draws them: a histogram with the threshold, and documents from each side of it."""

from collections.abc import Callable, Iterator

from tokenonce.config.base import Json
from tokenonce.data.dataset import Dataset
from tokenonce.data.score_spread import Bin, ScoredShards, default_text, side_text, threshold_of
from tokenonce.stages.publish.views import ShownScores

EXAMPLES = 3  # on each side


def score_spreads(
    dataset: Dataset, source: str, shown: ShownScores, excerpt: Callable[[int, int], Json]
) -> Iterator[Json]:
    """`excerpt` quotes a row of a shard. The draw is that of `inspect --score`, where all shards are read."""
    for name, slices in shown["slices"].items():
        scored, applied = (
            ScoredShards(dataset, dict(zip(shown["shards"], slices, strict=True))),
            shown["where"].get(name),
        )
        spread = scored.spread(applied and threshold_of(applied), EXAMPLES, f"0 {source} {name}")
        if not (threshold := spread["threshold"]):
            continue
        ends = ((threshold["min"], False), (threshold["max"], True))
        marks = [_mark(spread["histogram"], end, is_upper) for end, is_upper in ends if end is not None]
        sides = [
            {
                **side,
                "label": side_text(side["side"], threshold),
                "examples": [{**one, **excerpt(one["shard"], one["row"])} for one in side["examples"]],
            }
            for side in spread["sides"]
        ]
        about = {"name": name, "selects": bool(applied), "default": default_text(spread)}
        yield {**spread, **about, "marks": marks, "sides": sides}


def _mark(bins: list[Bin], end: float, is_upper: bool) -> float:
    """Where an end lies, from 0 to 1, among bins that are drawn equally wide."""
    number = sum(row["from"] <= end for row in bins[1:])
    row = bins[number]
    if is_upper and row["within"] == row["documents"] > 0:  # as for `max: 4` and the bin of the whole number 4
        return (number + 1) / len(bins)
    width = row["to"] / 2 - row["from"] / 2  # halves cannot overflow
    part = (end / 2 - row["from"] / 2) / width if width else float(end > row["to"])
    return (number + min(max(part, 0), 1)) / len(bins)
