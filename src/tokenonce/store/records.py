"""The shape of each kind of record, and of the parts that records and jobs share.

The field names are part of the store's format, which docs/store-format.md describes, and many of them are in keys.
"""

from collections.abc import Callable
from typing import Any, Concatenate, Literal, NotRequired, ParamSpec, Protocol, TypedDict, TypeVar, cast, overload

from tokenonce.config.base import Json

SplitName = Literal["train", "validation"]
SPLITS: tuple[SplitName, ...] = ("train", "validation")


class Hashed(TypedDict):
    sha256: str


class StoredFile(Hashed):
    path: str  # under the store's root
    size: int


Files = dict[str, StoredFile]  # by the names that their record gives them


class HasFiles(TypedDict):
    files: Files


class Made(TypedDict):
    at: float  # seconds since the epoch
    cpu_seconds: float


class Record(HasFiles):
    """What every record has. Those of the kinds "raw" and "folder" have no more."""

    kind: str
    key: str
    made: Made


class UserCode(TypedDict):
    """A model's factory or a cleaning step, with the store's copies of its code and of what it reads."""

    entry: str  # module:function
    args: Json
    files: Files


# Downloads


class HeadRecord(Record):
    """The first bytes of a remote file."""

    of_version: str


class PinRecord(Record):
    name: str  # a URL, or a repository and a revision
    value: str  # the sha256 or the commit that it stood for


class HubFile(TypedDict):
    """The Hub gives a sha256 for a large file, and git's hash for any other."""

    size: int
    sha256: NotRequired[str]
    git: NotRequired[str]


class ListingRecord(Record):
    entries: dict[str, HubFile]  # by path
    complete: bool  # false for a listing of the Hub's local cache


class BucketObject(TypedDict):
    size: int
    etag: str | None
    modified: int  # seconds since the epoch


class BucketRecord(Record):
    entries: dict[str, BucketObject]  # by path


class Subset(TypedDict):
    default: bool
    folder: str  # that its globs start from
    splits: dict[str, list[str]] | None  # the globs of each. None leaves it to the files' names.


class CardRecord(Record):
    subsets: dict[str, Subset]  # by name


# Text


class PieceFacts(TypedDict):
    content: str  # the sha256 before compression, which is what keys use
    documents: int
    bytes: int  # of text


class Piece(PieceFacts):
    file: StoredFile


class CutPiece(PieceFacts):
    first_line: int
    pages: NotRequired[int]  # of its documents that are still HTML


class CutFacts(HasFiles):
    """The file "N" is piece N. "N.origins" has its documents' lines, unless those are consecutive."""

    pieces: list[CutPiece]
    dropped: dict[str, int]  # by reason
    examples: dict[str, list[str]]  # by reason: the first places in the raw file
    places: NotRequired[dict[str, list[str]]]  # all of them, as data/skips.py packs them. The planner's copy has none.
    joined: NotRequired[int]  # files in it whose first document is a list's items. Older records do not say.


class CutRecord(Record, CutFacts):
    pass


class RawPiece(CutPiece, Piece):
    pass


def raw_piece(cut: CutFacts, number: int) -> RawPiece:
    return {**cut["pieces"][number], "file": cut["files"][str(number)]}


class CleanRecord(Record, PieceFacts):
    """Also that of a piece whose pages' text has been extracted."""

    dropped: dict[str, int]
    # The planner's copies leave these two out, and data/drops.py reads them.
    examples: dict[str, list[int]]  # by reason: the first positions in the raw piece
    positions: NotRequired[dict[str, str]]  # all of them, packed, for each reason that has more than its examples
    dropped_bytes: NotRequired[dict[str, int]]  # by reason, as the documents were before cleaning
    trimmed_bytes: NotRequired[int]  # by which the kept documents shrank
    corrections: NotRequired[list[str]]  # those of its steps that the release which made it had


class RecheckRecord(Record):
    touched_by: list[str]  # the corrections that could change the raw piece's cleaned text


def text_piece(record: CleanRecord) -> Piece:
    return {
        "file": record["files"]["text"],
        "content": record["content"],
        "documents": record["documents"],
        "bytes": record["bytes"],
    }


class PassagesRecord(Record, PieceFacts):
    """The file "text" is a piece, of those passages of some pieces that a tokenizer's sample may hold."""


# Tokens


class TokenizerFacts(HasFiles):
    """What a model needs to know of its tokenizer."""

    vocabulary: str  # a key
    vocab_size: int
    eos_id: int
    start_id: int | None  # what each stored document begins with
    bos_id: int | None
    pad_id: int | None
    mask_id: int | None
    special_ids: list[int]


class TokenizerRecord(Record, TokenizerFacts):
    content: str  # the key of all that decides a text's ids
    # A record without these two is from before control tokens and conversions were checked.
    notices: NotRequired[list[str]]  # what its user should know
    correction: NotRequired[str | None]  # why its ids are not those that its files or transformers would give


class Amount(TypedDict):
    documents: int
    tokens: int
    bytes: int  # of text


class FirstRefusal(TypedDict):
    position: int  # in the piece
    cause: str  # mostly in the template's own words


class ChatFacts(TypedDict):
    """Of a shard of conversations, which has the files "mask" and "examples" too."""

    pairs: bool  # whether each document is two examples: the chosen, then the rejected
    examples: int
    trained: int  # tokens
    turns: int  # that are trained
    unstopped: int  # of those turns, the ones whose mask ends in no control token
    stops: list[int]  # the ids that end the others
    empty: int  # examples in which nothing is trained
    unprompted: int  # turns that the template writes without the prompt of inference
    unended: int  # of the unstopped turns, last ones that a further message would have stopped
    refused: int  # conversations, which have a row in the index but no token and no example
    refusal: NotRequired[FirstRefusal]
    dropped: dict[str, int]  # conversations with text that the template does not write, by its kind


class Shard(HasFiles, Amount):
    dtype: str
    chat: NotRequired[ChatFacts]


class ShardRecord(Record, Shard):
    engine: str
    unknown: NotRequired[int]  # tokens that stand for text which the tokenizer cannot spell


# Documents' scores


class DocumentScoresRecord(Record):
    """The file "N" has the scores of piece N of a raw file, for a field. A score of text has only "0"."""

    scored: int  # documents
    why_missing: NotRequired[str | None]  # of the first record that lacks the field


class ClassifierFacts(TypedDict):
    labels: list[str]
    max_length: int
    may_pad: bool  # without changing a score
    tokenizer_class: str


class ClassifierRecord(Record, ClassifierFacts):
    pass


class ClassifierIdsRecord(Record):
    tokens: int


class ClassifiedRecord(DocumentScoresRecord):
    """The file has a column of `positions` scores for each label, and for a single label one more, of logits."""

    positions: int
    device: str
    ranks: int
    seconds: float


class ScoreSlice(TypedDict):
    """Where a piece's scores are."""

    file: StoredFile
    start: int


class ScoreRange(TypedDict):
    min: float | None
    max: float | None
    top: float | None


class AppliedRange(ScoreRange):
    """For `top`, `min` is the lowest score that is kept."""

    least_hash: int  # of the documents that are kept with the very score `min`
    seen: list[float]  # the lowest and the highest score, if there is any


# Datasets


class SignaturesRecord(Record):
    documents: int


class OverlapRecord(Record):
    too_short: list[int]  # for each task, the items that could not be sought


class ExclusionRecord(Record):
    """The file "excluded" numbers the documents to leave out, counted through the dataset's shards.

    For duplicates, "copy_of" gives each a document of its cluster that is nearer to the one that is kept, and mostly
    is that one. Older records lack it.
    """

    documents: int


class ContaminatedRecord(ExclusionRecord):
    by_task: list[int]
    too_short: list[int]


class DatasetShard(Shard):
    source: int
    first_document: int
    number: int


class SplitAmount(Amount):
    # Only a source of conversations has these.
    examples: NotRequired[int]
    trained: NotRequired[int]  # tokens


class DatasetSource(TypedDict):
    key: str
    divide_at: int | None  # for a source of one document: its tokens from here on validate
    documents: int
    duplicates: int
    contaminated: int
    unselected: NotRequired[int]  # this and the next, under `where`
    unscored: NotRequired[int]
    refused: NotRequired[int]  # by the chat template
    train: SplitAmount
    validation: SplitAmount


class DatasetRecord(Record):
    sources: list[DatasetSource]
    shards: list[DatasetShard]
    where: NotRequired[list[AppliedRange]]


# Tasks

TaskType = Literal["perplexity", "last_word", "multiple_choice", "harness"]


class TaskFiles(TypedDict):
    """The YAML files that define a task of the harness and its members."""

    stock: list[str]  # under the harness's folder of tasks
    own: list[str]  # under the task's `include`


class Load(TypedDict):
    """A call of `datasets.load_dataset`."""

    path: str
    name: str | None
    options: dict[str, Any]


class DefinitionRecord(Record):
    task_files: TaskFiles
    loads: list[Load]


class HarnessRecipe(TypedDict):
    """All but the data that it takes to have the harness make a task's requests again."""

    name: str
    release: str  # of lm_eval
    include: Files
    task_files: TaskFiles
    loads: list[Load]
    shots: int | None
    limit: int | None
    chat: bool


class ItemsFacts(HasFiles):
    type: TaskType
    choice_prefix: str
    items: int
    dropped: dict[str, int]


class ItemsRecord(Record, ItemsFacts):
    recipe: NotRequired[HarnessRecipe]


class LongestContinuation(TypedDict):
    tokens: int
    item: NotRequired[int]  # from 1


class TaskTokensRecord(Record):
    tokens: int
    longest: LongestContinuation
    # A task of the harness has these too.
    merged_items: NotRequired[int]  # in which a token spans context and continuation
    widest: NotRequired[int]  # the most tokens that a request would show the model
    most_generated: NotRequired[int]


# Runs


class PackCounts(TypedDict):
    """What has become of a source's examples, or of its pairs, in sequences of some length."""

    examples: int
    tokens: int  # in its sequences
    cut: int  # that have lost their end
    too_long: int  # and are left out
    untrained: int  # whose mask is empty, and which are left out
    longest: int  # tokens


class StretchTable(TypedDict):
    """The training sequences under `packing: documents`, or of a dataset with conversations."""

    file: StoredFile
    ends: list[int]  # the sequence at which each source ends
    packs: NotRequired[list[PackCounts]]  # for each source, if there are conversations


class TrainingLength(TypedDict, total=False):
    """A gate has all of these for a run that trains, and else none."""

    steps: int
    tokens: int
    epochs: float
    repeats: list[float]  # passes over each source


class Moment(TypedDict):
    """The bytes that a pass holds at some point, beside the weights."""

    fixed: int
    row: int  # for each row
    chunked_row: int  # for each row whose logits are computed together
    gradients: int  # that the pass has given so far


class AlikeWeights(TypedDict):
    shape: list[int]
    count: int


class TrainingNeeds(TypedDict):
    """In bytes, and not divided among ranks."""

    shapes: list[AlikeWeights]  # which decide how evenly the weights can be divided
    weights: int
    gradients: int
    optimizer: int
    update: int  # that the end of a step works in
    gathered: int  # that a rank of a sharded model holds whole
    moments: list[Moment]  # none if a pass of the model cannot be followed
    chunk_rows: float  # the most rows whose logits are computed together


class TrainingCost(TypedDict, total=False):
    """A gate has all of these for a run that trains, and else none."""

    needs: TrainingNeeds
    micro_batch_size: int
    state_bytes: int  # of weights, gradients and optimizer on each GPU
    peak_bytes: int  # of all tensors there


class GateRecord(Record, TrainingLength, TrainingCost):
    parameters: int
    stretches: NotRequired[StretchTable | None]
    warnings: NotRequired[list[str]]


class ScoringFit(TypedDict):
    gpus: int  # that the model is divided among
    tokens: int  # the most in a pass
    peak_bytes: int  # on each GPU


class ScoringFitRecord(Record, ScoringFit):
    pass


class ContextRecord(Record):
    context: int


class RunRecord(Record, total=False):
    """A model that was built and not trained has only `parameters`."""

    parameters: int
    steps: int
    tokens: int
    device_seconds: float
    device: str
    ranks: int
    precision: str
    adapter: dict[str, Any]  # peft's config, if it was trained with LoRA
    flops_per_token: float | None
    checked: bool  # whether all that it read was checked
    versions: dict[str, str]


class StateRecord(Record):
    state: dict[str, Any]  # as in a checkpoint


Metrics = dict[str, float]  # by name, such as "loss" and "loss_stderr"


class ScoreFacts(TypedDict):
    metrics: Metrics
    sources: NotRequired[list[Metrics]]  # of a validation
    sequence_length: int
    scoring_cpu_seconds: NotRequired[float]  # of a task


class ScoreRecord(Record, ScoreFacts):
    device: str
    precision: NotRequired[str]  # fp32 without it
    ranks: NotRequired[int]  # 1 without it
    seconds: float
    checked: NotRequired[bool]


class GradeRecord(Record):
    metrics: dict[str, Any]
    members: dict[str, dict[str, Any]]  # of a group, by their names in the harness


P = ParamSpec("P")
Absent = TypeVar("Absent", covariant=True)  # None, for a method that may find no record


class ByKind(Protocol[P, Absent]):
    """The type of record that each kind names. This is for type checkers alone."""

    @overload
    def __call__(self, kind: Literal["head"], /, *a: P.args, **k: P.kwargs) -> HeadRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["pin"], /, *a: P.args, **k: P.kwargs) -> PinRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["listing"], /, *a: P.args, **k: P.kwargs) -> ListingRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["card"], /, *a: P.args, **k: P.kwargs) -> CardRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["bucket"], /, *a: P.args, **k: P.kwargs) -> BucketRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["cut"], /, *a: P.args, **k: P.kwargs) -> CutRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["extract", "clean"], /, *a: P.args, **k: P.kwargs) -> CleanRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["recheck"], /, *a: P.args, **k: P.kwargs) -> RecheckRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["passages"], /, *a: P.args, **k: P.kwargs) -> PassagesRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["tokenizer"], /, *a: P.args, **k: P.kwargs) -> TokenizerRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["shard"], /, *a: P.args, **k: P.kwargs) -> ShardRecord | Absent: ...
    @overload
    def __call__(
        self, kind: Literal["document_scores"], /, *a: P.args, **k: P.kwargs
    ) -> DocumentScoresRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["classifier"], /, *a: P.args, **k: P.kwargs) -> ClassifierRecord | Absent: ...
    @overload
    def __call__(
        self, kind: Literal["classifier_ids"], /, *a: P.args, **k: P.kwargs
    ) -> ClassifierIdsRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["classified"], /, *a: P.args, **k: P.kwargs) -> ClassifiedRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["signatures"], /, *a: P.args, **k: P.kwargs) -> SignaturesRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["overlap"], /, *a: P.args, **k: P.kwargs) -> OverlapRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["duplicates"], /, *a: P.args, **k: P.kwargs) -> ExclusionRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["contaminated"], /, *a: P.args, **k: P.kwargs) -> ContaminatedRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["dataset"], /, *a: P.args, **k: P.kwargs) -> DatasetRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["items"], /, *a: P.args, **k: P.kwargs) -> ItemsRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["task_tokens"], /, *a: P.args, **k: P.kwargs) -> TaskTokensRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["gate"], /, *a: P.args, **k: P.kwargs) -> GateRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["scoring_fit"], /, *a: P.args, **k: P.kwargs) -> ScoringFitRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["context"], /, *a: P.args, **k: P.kwargs) -> ContextRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["run"], /, *a: P.args, **k: P.kwargs) -> RunRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["score"], /, *a: P.args, **k: P.kwargs) -> ScoreRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["definition"], /, *a: P.args, **k: P.kwargs) -> DefinitionRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["grade"], /, *a: P.args, **k: P.kwargs) -> GradeRecord | Absent: ...
    @overload
    def __call__(self, kind: Literal["state"], /, *a: P.args, **k: P.kwargs) -> StateRecord | Absent: ...
    @overload
    def __call__(self, kind: str, /, *a: P.args, **k: P.kwargs) -> Record | Absent: ...


def by_kind(method: Callable[Concatenate[Any, str, P], Record | Absent]) -> ByKind[P, Absent]:
    """Marks a method whose first argument is the kind of the record that it gives."""
    return cast(ByKind[P, Absent], method)
