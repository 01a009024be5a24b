"""What a model can be scored on: a dataset's validation split, or a task."""

from typing import Literal, NotRequired, TypedDict

from tokenonce.config.training import Precision
from tokenonce.job.job import Item as JobItem
from tokenonce.model.origin import Origin
from tokenonce.store.records import Files, StoredFile, TaskType, TokenizerFacts


class Settings(TypedDict):
    model: Origin
    precision: NotRequired[Precision]  # a job that an earlier release queued has none
    ranks: NotRequired[int]  # the most that the work is worth spreading over
    gpus_per_node: NotRequired[int | None]  # as the run asks
    # These are there if the GPU's memory is stated.
    gpus: NotRequired[int]  # that the model must be divided among
    tokens: NotRequired[int]  # the most in a pass


class RowSettings(TypedDict, total=False):
    """Those of a Layout that the model's last training set."""

    length: int
    packing: str
    mask_probability: float
    loss_on: str


class ValidationItem(JobItem):
    type: Literal["validation"]
    dataset: str  # its record's key
    tokenizer: TokenizerFacts
    layout: RowSettings
    reference: NotRequired[list[StoredFile]]  # for pairs, as in training
    beta: NotRequired[float]


class TaskToScore(TypedDict):
    type: TaskType
    name: str  # of the task
    tokens: Files  # of its "task_tokens" record
    tokenizer: TokenizerFacts
    context: int  # the most tokens to show at once
    model_context: int  # the most that the model takes
    merged_items: NotRequired[int]  # of a harness task


class TaskScoreItem(JobItem, TaskToScore):
    pass


Item = ValidationItem | TaskScoreItem
