"""All that decides which tokens a run takes at which step, as the planner describes it. This needs no NumPy."""

from typing import NotRequired, TypedDict

from tokenonce.config.base import Json
from tokenonce.store.records import StretchTable


class RunOrder(TypedDict):
    dataset: str  # its record's key
    weights: list[float] | None
    train: Json  # a Training
    stretches: StretchTable | None
    pairs: NotRequired[bool]  # whether each turn is one
    continues: "Continuation | None"


class Continuation(TypedDict):
    parent: RunOrder
    step: int | None  # None for the parent's last
    parts: list[int | None] | None  # as in a `train` job's item
