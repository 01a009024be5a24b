"""What a manifest and the report are told of a dataset's scores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tokenonce.plan.data.datasets import Prepared
from tokenonce.plan.data.scores import source_scores
from tokenonce.plan.data.shards import Tokenized
from tokenonce.plan.planner import Planner

if TYPE_CHECKING:
    from tokenonce.stages.publish.views import ShownScores


def shown_scores(
    plan: Planner, name: str, prepared: Prepared | None, pick: Callable[[list[Tokenized]], Sequence[Tokenized]] = list
) -> dict[str, ShownScores] | None:
    """By source, for the shards that `pick` takes. Unlike training, this waits for scores that no `where` uses."""
    spec = plan.config.datasets[name]
    asked = {source: source_scores(plan, source) for source in spec.all_sources}
    if prepared is None or any(scores is None for scores in asked.values()):
        return None
    shown: dict[str, ShownScores] = {}
    for source in prepared.sources:
        if scores := asked[source.name]:
            shards, selecting = pick(source.shards), [score for of, score in spec.selecting_scores if of == source.name]
            shown[source.name] = {
                "shards": list(map(prepared.number_of, shards)),
                "slices": {score: [found.of(shard.piece) for shard in shards] for score, found in scores.items()},
                "where": {score: prepared.where[score] for score in selecting},
            }
    return shown
