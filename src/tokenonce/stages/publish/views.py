"""Views: all that a file under `results/` is written from. A view's hash is the file's key, so its fields are fixed."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from tokenonce.config.base import Json
from tokenonce.config.objective import ObjectiveName
from tokenonce.data.drops import DocumentCounts
from tokenonce.model.batches.run_order import RunOrder
from tokenonce.store.records import AppliedRange, Files, ScoreSlice, StoredFile, TaskType

ROUNDED_FROM = "rounded_from"  # in a safetensors file's metadata: the key of its source's folder, and that file's hash


class Rounding(TypedDict):
    precision: str
    in_fp32: list[str]  # the tensors that stay as they are


class ModelView(TypedDict):
    writer: Literal["run:model"]
    files: Files
    factory: Json | None  # the call that builds a user's module
    rounding: NotRequired[Rounding]


class AdapterView(TypedDict):
    writer: Literal["run:adapter"]
    files: Files
    config: Json  # peft's


class LogView(TypedDict):
    writer: Literal["run:log"]
    file: StoredFile


class GradedView(TypedDict):
    writer: Literal["run:graded"]
    file: StoredFile  # the samples of a task of the harness


class SamplesView(TypedDict):
    writer: Literal["run:samples"]
    type: TaskType
    items: StoredFile
    answers: StoredFile
    prefix_characters: int  # of each continuation, before the choice itself


class MetricsView(TypedDict):
    writer: Literal["run:metrics"]
    metrics: Json  # by task, and under "validation"


class Funnel(DocumentCounts):
    name: str


class DropExample(TypedDict):
    """Where to find some dropped documents."""

    file: str
    cut: str  # a record's key
    piece: int | None  # this and `clean` are None for what was dropped as it was read
    clean: str | None  # also None for a page that has no text
    extract: NotRequired[str]  # for a piece of web pages


class ManifestSource(Funnel):
    examples: list[DropExample]


class Contamination(TypedDict):
    documents: int  # that share text with the task
    too_short: int  # its items that could not be sought


class Unknown(TypedDict):
    """The tokens of a source that stand for text which the tokenizer cannot spell."""

    tokens: int
    share: float  # of all in its shards


class ShownScores(TypedDict):
    """Those of one source, each by its name."""

    shards: list[int]  # by their number in the dataset's record
    slices: dict[str, list[ScoreSlice]]  # for each of those
    where: dict[str, AppliedRange]  # that apply to this source


class _DatasetFacts(TypedDict):
    key: str  # of the mixture
    record: str  # the dataset's key
    tokenizer: str  # its record's key
    weights: list[float] | None
    contamination: dict[str, Contamination]  # by task
    unknown: NotRequired[dict[str, Unknown]]  # by source, if any has some
    scores: NotRequired[dict[str, ShownScores]]  # likewise


class ManifestView(_DatasetFacts):
    writer: Literal["manifest:write"]
    store: str  # from the manifest's folder, or absolute
    sources: list[ManifestSource]
    shards: list[tuple[int, str, str, int, str]]  # the number, the file, its cut's key, the piece, its clean key
    duplicates: NotRequired[str]  # the key of their record, if it says which documents were kept


class RunFacts(TypedDict):
    name: str
    key: str
    model: str  # in words
    trained: bool
    baseline: bool
    factory: bool
    objective: ObjectiveName
    dataset: str | None  # its name
    dataset_key: str | None
    sources: dict[str, int]  # tokens to train on
    shares: dict[str, float] | None
    tokenizer: str  # a key
    parameters: int | None
    steps: int | None
    tokens: int | None
    device: str | None
    device_seconds: float | None
    ranks: int | None
    precision: str | None
    versions: dict[str, str] | None
    log: StoredFile | None
    settings: Json  # under dotted names
    metrics: Json  # as in MetricsView
    earlier_tokens: NotRequired[int]  # of the runs that it starts from


class Point(TypedDict):
    step: int
    tokens: int
    metrics: Json  # as in MetricsView


class ScoresView(TypedDict):
    writer: Literal["run:scores"]
    curve: list[Point]
    snapshots: list[int]  # their steps


class SettingsView(TypedDict):
    writer: Literal["run:settings"]
    settings: Json


class ComparedRun(TypedDict):
    name: str
    seed: str  # its own, after those of the runs that it starts from
    tokenizer: str  # a key
    objective: ObjectiveName
    held_out: str | None  # a key of the text that it is validated on, and of how much of it is masked
    of_conversations: NotRequired[bool]  # whether that has some, of which each run scores what it has room for
    rewards: NotRequired[str]  # for pairs, a key of `beta` and the reference
    earlier_tokens: int
    metrics: Json
    curve: list[Point]


class VariantView(TypedDict):
    label: str
    runs: list[ComparedRun]


class ComparisonView(TypedDict):
    writer: Literal["report:comparison"]
    name: str
    by: str  # as the user wrote it, or empty
    variants: list[VariantView]  # the baseline first


class CardView(TypedDict):
    writer: Literal["report:card"]
    run: RunFacts


class SummaryView(TypedDict):
    writer: Literal["report:summary"]
    runs: list[RunFacts]
    held_out: NotRequired[dict[str, str | None]]  # as in ComparedRun, by run, if they differ


class Described(TypedDict):
    name: str
    key: str
    settings: Json  # those that are not the default, under dotted names


class ReportSource(Described, Funnel):
    file_count: int
    files: dict[str, str]  # the sha256 of the first few


class ReportDataset(Described, _DatasetFacts):
    tokenizer_name: str
    names: list[str]  # of its sources, in the record's order
    listed: Sequence[str]  # in the config's order


# Records, CPU and GPU milliseconds: by kind, and by the second in which the store got them, which JSON makes a text.
WorkDone = Mapping[str, Mapping[Any, list[int]]]


class ReportView(TypedDict):
    writer: Literal["report:page"]
    version: str
    sources: list[ReportSource]
    tokenizers: list[Described]
    datasets: list[ReportDataset]
    tasks: list[Described]
    runs: list[RunFacts]
    commits: dict[str, str]  # on the Hub, by repository and revision
    work: WorkDone
    shard_size: int
    comparisons: NotRequired[list[ComparisonView]]
    orders: NotRequired[dict[str, RunOrder]]  # by run. The runs' keys decide these, so they are not in the view's.


View = (
    ManifestView
    | ModelView
    | AdapterView
    | LogView
    | GradedView
    | SamplesView
    | MetricsView
    | ReportView
    | SummaryView
    | CardView
    | ScoresView
    | SettingsView
    | ComparisonView
)
