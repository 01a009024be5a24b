"""The rule `discard`: remove downloads and text that `keep` leaves out. Their records stay."""

from tokenonce.keys import Json
from tokenonce.task import Task


def run(task: Task, item: Json) -> None:
    for path in item["paths"]:
        task.store.path({"path": path}).unlink(missing_ok=True)
