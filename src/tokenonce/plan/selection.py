"""Which of a dataset's documents are left out as duplicates, or for sharing text with a task."""

from collections.abc import Sequence
from typing import Any

from tokenonce.keys import Json
from tokenonce.plan.planner import Planner


def exclusions(plan: Planner, dataset_name: str, sources: Sequence[Any]) -> list[tuple[str, Json]] | None:
    return []
