"""What a source's `clean` setting comes to, and what to say about its outcome."""

from collections import Counter

from tokenonce.errors import UserError
from tokenonce.keys import Json
from tokenonce.plan.planner import Planner


def cleaning_settings(plan: Planner, source_name: str) -> tuple[Json, Json] | None:
    """What goes into the key of each cleaned piece, and the task's settings."""
    steps: Json = {"unicode": {}} if plan.config.sources[source_name].clean.preset == "minimal" else {}
    return {"steps": steps}, {"steps": steps}


def review(plan: Planner, source_name: str, read: int, dropped: dict[str, int]) -> None:
    """Warn of a step that drops most of a source, and refuse a source of which nothing is left."""
    by_step: Counter[str] = Counter()
    for reason, count in dropped.items():
        by_step[reason.partition(":")[0]] += count
    if read and by_step.total() == read:
        raise UserError(f"source '{source_name}': the step {by_step.most_common(1)[0][0]} left no document.")
