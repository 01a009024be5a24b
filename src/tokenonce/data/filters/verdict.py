"""What a step says about a document: its text, changed or not, or why it is dropped."""

from collections.abc import Callable
from typing import NamedTuple


class Drop(NamedTuple):
    reason: str


Verdict = str | Drop
Judge = Callable[[list[str]], list[Verdict]]  # a step, ready for batches of documents

EMPTIED = Drop("nothing left")
