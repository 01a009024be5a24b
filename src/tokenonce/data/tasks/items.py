"""A task's items as the store holds them: a line of JSON for each."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict


class TaskItem(TypedDict):
    context: str
    continuations: list[str]
    label: int  # the number of the right continuation


def read_task_items(path: Path) -> Iterator[TaskItem]:
    with path.open("rb") as lines:
        yield from map(json.loads, lines)
