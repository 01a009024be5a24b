"""What a download job can be asked for. Each item says under `do` which kind it is."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from tokenonce.config.base import Json
from tokenonce.job.job import Item as JobItem
from tokenonce.store.records import Files, HubFile, TokenizerRecord


class Recipe(TypedDict):
    """What to make of a folder's files."""

    make: Literal["tokenizer", "model", "config", "classifier", "copy"]
    file: NotRequired[str]  # the one to copy from a repository
    eos_token: NotRequired[str | None]  # of a tokenizer
    bos_token: NotRequired[str | bool]


class LocalFolderItem(JobItem):
    do: Literal["local folder"]
    recipe: Recipe
    paths: dict[str, str]  # by the names that the copies get


class TemplateItem(JobItem):
    do: Literal["chat template"]
    tokenizer: TokenizerRecord
    template: str


class _RevisionItem(JobItem):
    repo: str
    revision: str
    pinned: str | None  # the commit that the revision stood for before


class HubFolderItem(_RevisionItem):
    do: Literal["hub folder"]
    recipe: Recipe
    stored: NotRequired[Files]  # of a tokenizer that can be corrected from these, if the Hub cannot be reached


class ListingItem(_RevisionItem):
    do: Literal["listing"]
    patterns: Sequence[str]
    with_card: NotRequired[bool]  # whether to read the card too, which saves a job


class CardItem(JobItem):
    do: Literal["card"]
    repo: str
    commit: str
    files: dict[str, HubFile]


class BucketItem(JobItem):
    do: Literal["bucket"]
    pattern: str
    pinned: str | None  # the key of the list that it stood for before


class _FileItem(JobItem):
    name: str
    whole: str  # the whole file's key. `key` differs from it where a head is asked for.
    moving: bool  # whether `whole` is the key of a pin, rather than of content
    pinned: NotRequired[str | None]  # the sha256 that it had before
    limit: NotRequired[int]  # for a head: the bytes of text that it must hold
    reading: NotRequired[Json]  # for a head: a Reading, without its defaults


class UrlItem(_FileItem):
    do: Literal["url"]
    urls: list[str]  # the file's own, then its mirrors
    sha256: str | None
    etag: NotRequired[str | None]  # of an object, when its bucket was listed
    is_page: NotRequired[bool]


class HubFileItem(_FileItem):
    do: Literal["hub file"]
    repo: str
    commit: str
    path: str
    facts: HubFile


class DefinitionItem(JobItem):
    do: Literal["definition"]
    name: str  # in the harness
    release: str  # of lm_eval
    include: Files  # the user's own task files


RemoteItem = HubFolderItem | ListingItem | CardItem | BucketItem | UrlItem | HubFileItem
Item = DefinitionItem | LocalFolderItem | TemplateItem | RemoteItem
