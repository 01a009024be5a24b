"""What a `reference` job is given."""

from typing import TypedDict

from tokenonce.config.base import Json
from tokenonce.job.job import Item as JobItem
from tokenonce.model.origin import Origin


class Settings(TypedDict):
    model: Origin
    dataset: str  # its record's key
    length: int
    precision: str  # as the run trains in
    execution: Json  # of the run's Execution, how it is sharded
    gpus_per_node: int | None


class Item(JobItem):
    shard: int  # its number in the dataset
