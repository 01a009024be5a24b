"""What a `classify` job is given."""

from typing import TypedDict

from tokenonce.job.job import Item as JobItem
from tokenonce.store.records import Files


class Settings(TypedDict):
    model: Files
    may_pad: bool
    precision: str
    gpus_per_node: int | None


class Item(JobItem):
    ids: Files  # of a `classifier_ids` record
