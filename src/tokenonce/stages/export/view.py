"""An export as the planner describes it. All of it is in the export's key."""

from typing import NotRequired, TypedDict


class ExportedSource(TypedDict):
    name: str
    number: int  # in the dataset's record
    weight: float | None  # its share of the tokens trained on, in a dataset that has shares
    shards: list[int]  # in the order of the user's files


class ExportView(TypedDict):
    format: str
    folder: str  # absolute, since the lines to paste name it
    key: str  # of the mixture
    record: str  # the dataset's key
    tokenizer: str  # its record's key
    dtype: str
    sources: list[ExportedSource]
    origins: NotRequired[dict[str, tuple[str, str, int]]]  # for Dolma, by shard: the file, its cut's key, the piece
