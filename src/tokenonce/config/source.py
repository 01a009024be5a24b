"""`sources`: where text comes from, and how its files are read."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from tokenonce.config.base import Invalid, Parse, Section, setting
from tokenonce.config.cleaning import Cleaning
from tokenonce.config.errors import suggest
from tokenonce.config.hub import is_repository
from tokenonce.config.languages import ANY, Language
from tokenonce.config.reading import Reading
from tokenonce.config.score import Score
from tokenonce.config.units import Count, Expanded, FilePath, Named, Several, Size, as_list

KEPT = ("raw", "text", "tokens")
PYTHON_TEXTS = ("python:documentation", "python:library")
WILDCARD = re.compile(r"[*?\[]")


def bucket_of(url: str) -> str | None:
    return url[5:].partition("/")[0] if url.startswith("s3://") else None


def is_bucket_pattern(url: str) -> bool:
    """Whether an s3:// address is a glob or may be a folder, so that the bucket has to be listed."""
    path = url[5:].partition("/")[2]
    return bool(bucket_of(url) and (WILDCARD.search(path) or "." not in path.rpartition("/")[2]))


def names_an_object(url: str) -> bool:
    return bool(re.fullmatch(r"s3://[^/]+/[^*]*[^*/]", url))


def is_address(url: str) -> bool:
    if url.startswith("s3://"):
        return bool(re.fullmatch(r"s3://[a-zA-Z0-9][\w.-]*(/(?!\.\.?(/|$))[^/\0-\x1f\x7f]+)*/?", url, re.ASCII))
    with suppress(ValueError):
        parts = urlsplit(url)
        return bool(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    return False


def _check_url(url: str, at: str) -> None:
    if is_address(url):
        return
    # The value is not shown: it may hold a password.
    if url.lower().startswith("s3:"):
        raise Invalid("should be s3://BUCKET/PATH, with no // or .. in the path. Keys go in AWS_* variables", at)
    raise Invalid("should be an s3://, http:// or https:// address; local files go under `path`", at)


def _parse_name(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):  # YAML reads 1.10 as 1.1
        raise Invalid("should be one name, in quotes if it looks like a number or a date")
    return str(value)


Name = Annotated[str, Parse(_parse_name, "text")]


@dataclass(frozen=True, kw_only=True)
class Location(Section):
    """Where files are."""

    path: Several[FilePath] = setting("Local files, folders or globs.", ())
    needs: Several[FilePath] = setting(
        "Outputs of [your own rules](extending.md), which Snakemake brings up to date before `path` or `url_list` "
        "is read.",
        (),
    )
    url: Several[Expanded] = setting(
        "HTTP(S) addresses of files to download, or objects, folders and globs in [S3 buckets](downloads.md#buckets). "
        "Each is [pinned](downloads.md#pins) to its content at first use.",
        (),
    )
    url_list: FilePath | None = setting(
        "The path or address of a [list of URLs](downloads.md#lists-of-urls), one on each line. It may be compressed.",
        None,
    )
    url_prefix: Expanded | None = setting("What to put before each line of `url_list` that is not a whole URL.", None)
    mirrors: Several[Expanded] = setting(
        "Other addresses of the same file, tried in turn. One that ends in `/` is a folder that holds the file of "
        "each `url`.",
        (),
    )
    sha256: str | None = setting("The hash that the downloaded file must have. It needs a single `url`.", None)
    hub: str | None = setting("A dataset repository on the Hugging Face Hub.", None)
    subset: Name | None = setting(
        "The [subset](downloads.md#subsets-and-splits) of `hub` to take, which `load_dataset` calls its name. Without "
        "it, the default one.",
        None,
    )
    split: Name | None = setting("The split of `hub` to take, or several joined by `+`. Without it, `train`.", None)
    files: Several[str] = setting(
        "The files, folders or globs to take from `hub`. Beside `subset` or `split`, they choose among the files of "
        "that split, and otherwise among all of the repository's.",
        (),
    )
    revision: str = setting(
        "The branch, tag or commit of `hub` to use. It is pinned to its commit at first use.", "main"
    )
    missing: Literal["keep", "drop"] | None = setting(
        "Whether to `keep` using the text of files that have vanished from `path`, or to `drop` it. Without it, the "
        "workflow stops and asks if some files have vanished and nothing else has changed.",
        None,
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict) and value.get("mirrors") and not {"path", "url", "url_list", "hub"} & set(value):
            first, *others = as_list(value["mirrors"])
            return {**value, "url": first, "mirrors": others}
        return value

    def __post_init__(self) -> None:
        self.one_of("path", "url", "url_list", "hub")
        if self.url_list and "://" in self.url_list:
            _check_url(self.url_list, "url_list")
            if bucket_of(self.url_list) and not names_an_object(self.url_list):
                raise Invalid("should be one object. Folders and globs go under `url`", "url_list")
        if self.needs and not (self.path or (self.url_list and "://" not in self.url_list)):
            raise Invalid("goes with `path`, or with a local `url_list`", "needs")
        if self.url_prefix:
            _check_url(self.url_prefix, "url_prefix")
            if not self.url_list:
                raise Invalid("goes with `url_list`", "url_prefix")
        for name in self.keyed("mirrors", "sha256") if any(map(is_bucket_pattern, self.url)) else ():
            raise Invalid("goes with the addresses of files, and not with a glob or a folder", name)
        for url in self.url:
            if url not in PYTHON_TEXTS:
                _check_url(url, "url")
        for mirror in self.mirrors:
            _check_url(mirror, "mirrors")
            if bucket_of(mirror):
                raise Invalid("should be an http:// or https:// address", "mirrors")
            if not self.url:
                raise Invalid("goes with `url`; for a mirror of the Hub, set HF_ENDPOINT", "mirrors")
            if len(self.url) > 1 and not urlsplit(mirror).path.endswith("/"):
                raise Invalid("beside several URLs, each should be a folder and end in /", "mirrors")
        if self.sha256 and (len(self.url) != 1 or not re.fullmatch(r"[0-9a-fA-F]{64}", self.sha256)):
            raise Invalid("should be 64 hexadecimal digits, beside a single url", "sha256")
        if self.hub and not is_repository(self.hub):
            raise Invalid("should be a repository's name, as in monology/pile-uncopyrighted", "hub")
        for name in () if self.hub else self.keyed("subset", "split", "files", "revision"):
            raise Invalid("goes with `hub`", name)
        if self.split and "[" in self.split:
            raise Invalid("should be a split's name, with no slice. To take the start of a split, set `limit`", "split")

    def mirrors_of(self, url: str) -> list[str]:
        name = urlsplit(url).path.rpartition("/")[2]
        return [
            parts._replace(path=parts.path + name).geturl() if parts.path.endswith("/") else parts.geturl()
            for parts in map(urlsplit, self.mirrors)
        ]


@dataclass(frozen=True, kw_only=True)
class Source(Reading, Location):
    """A corpus: where its files are, how they are [read](reading.md), and how its text is cleaned. It needs exactly one
    of `path`, `url`, `url_list` and `hub`.
    """

    clean: Cleaning = setting(
        "How the text is [cleaned](cleaning.md): the name of a preset, or a mapping of cleaning steps. For "
        "conversations, the default preset is `none`.",
        Cleaning(),
    )
    language: Language = setting(
        "The language of the text, as an ISO 639 code, or `any` for a mixture. The cleaning step `language` keeps "
        "only this language, and the other cleaning steps choose their defaults by it.",
        "en",
    )
    scores: Named[Score] = setting(
        "[Numbers to store for each document](scores.md), each under a name of your choice. A dataset's `where` "
        "selects by them.",
        {},
    )
    limit: Size | None = setting(
        "Takes only the first documents, until they hold this much text, counted before cleaning.", None
    )
    keep: Several[str] = setting(
        "Which copies [stay in the store](downloads.md#a-small-disk-keep): downloads (`raw`), cleaned `text` and "
        "`tokens`. It must include `tokens`.",
        KEPT,
    )
    at_once: Count | None = setting(
        "How many files are worked on at a time when `keep` leaves something out. Without it, a twenty-fifth of the "
        "source's files, and at least 2.",
        None,
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        # Unasked, nothing may change a message: a model is to be trained on what its chat template gives.
        if isinstance(value, dict) and (value.get("messages") or value.get("chosen")):
            clean = {} if value.get("clean") is None else value["clean"]
            if isinstance(clean, dict) and clean.get("preset") is None:
                value = {**value, "clean": {**clean, "preset": "none"}}
        return super().expand(value)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit and self.limit < 100:
            raise Invalid("is a size of text, and needs a unit, as in 2GB", "limit")
        if unknown := [word for word in self.keep if word not in KEPT]:
            raise Invalid(f"unknown value '{unknown[0]}'; {suggest(unknown[0], KEPT)}", "keep")
        if "tokens" not in self.keep:
            raise Invalid("should include tokens, which datasets are made of", "keep")
        if self.at_once and self.keeps_all:
            raise Invalid("goes with a `keep` that leaves something out", "at_once")
        for name, score in self.scores.items():
            if score.filter and score.filter.language and self.language == ANY:
                raise Invalid("needs the source's `language` to be one language", "scores", name, "filter")

    @property
    def keeps_all(self) -> bool:
        return set(self.keep) == set(KEPT)

    def most_in_flight(self, files: int) -> int | None:
        return None if self.keeps_all else self.at_once or max(2, files // 25)
