"""What a `train` job is told of its run."""

from typing import NotRequired, TypedDict

from tokenonce.config.base import Json
from tokenonce.job.job import Item as JobItem
from tokenonce.model.origin import Origin
from tokenonce.store.course import Course
from tokenonce.store.records import StoredFile, StretchTable, TokenizerFacts, TrainingNeeds


class Settings(TypedDict):
    results: str  # the run's folder under the results
    is_unfinished: NotRequired[bool]  # or else a branch has some of its steps taken again, and its results stay


class Continued(TypedDict):
    state: str  # the key of the parent's
    parts: list[int | None] | None  # for each part of the mixture, the parent's that is the same. None if all are.


class Item(JobItem):
    model: Origin  # to start from
    tokenizer: TokenizerFacts
    dataset: str  # its record's key
    weights: list[float] | None  # the sources' shares of the tokens
    stretches: StretchTable | None
    train: Json  # a Training
    execution: Json  # an Execution
    gpus_per_node: int | None
    reference: NotRequired[list[StoredFile]]  # for pairs: the log-probabilities of each shard
    needs: NotRequired[TrainingNeeds]  # as the gate found them
    memory_per_gpu: NotRequired[int | None]  # as the user stated it
    # A job that an earlier release queued has none of the rest.
    stops: NotRequired[list[int]]  # the ids that end the assistant's turns in its conversations
    rates: NotRequired[Json]  # a Rates
    continued: NotRequired[Continued | None]
    course: NotRequired[Json]  # a Course
    state: NotRequired[int]  # the step of the state that the planner found to start from, or 0
    states: NotRequired[list[int]]  # the steps at which to leave one
    snapshots: NotRequired[list[int]]
    until: NotRequired[int]  # the last step of a job that takes only steps which several runs share
    claims_trunk: NotRequired[bool]


def course_of(item: Item) -> Course | None:
    return Course(**item["course"]) if "course" in item else None
