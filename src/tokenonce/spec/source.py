"""`sources`: where text comes from, and how its files are read."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from tokenonce.spec.base import Invalid, Section, setting
from tokenonce.spec.cleaning import Cleaning
from tokenonce.spec.units import FilePath, Several


@dataclass(frozen=True, kw_only=True)
class SplitBy(Section):
    """Where documents end in plain text. Write `file`, `paragraph`, `line` or `{separator: "…"}`."""

    unit: Literal["file", "paragraph", "line"] = setting("What one document is. Blank lines part paragraphs.", "file")
    separator: str | None = setting("The text between documents.", None)

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"unit": value} if isinstance(value, str) else value

    def __post_init__(self) -> None:
        if self.separator == "" or (self.separator and self.unit != "file"):
            raise Invalid("should be some text, and stand alone", "separator")


@dataclass(frozen=True, kw_only=True)
class Reading(Section):
    """The settings that turn a file's bytes into documents."""

    format: Literal["jsonl", "text"] | None = setting("The files' format, where their names do not tell.", None)
    text_field: str = setting("The field that holds a record's text.", "text")
    split_by: SplitBy = setting("Where documents end in plain text.", SplitBy())


@dataclass(frozen=True, kw_only=True)
class Location(Section):
    """Where files are."""

    path: Several[FilePath] = setting("Local files, folders or globs.", ())
    url: Several[str] = setting("Files to download.", ())
    sha256: str | None = setting("What the file at a single `url` must hash to.", None)
    missing: Literal["keep", "drop"] | None = setting(
        "What to do about files that `path` once held. Without it, the workflow stops and asks.", None
    )

    def __post_init__(self) -> None:
        self.one_of("path", "url")
        if self.sha256 and (len(self.url) != 1 or not re.fullmatch(r"[0-9a-fA-F]{64}", self.sha256)):
            raise Invalid("should be 64 hexadecimal digits, beside a single url", "sha256")


@dataclass(frozen=True, kw_only=True)
class Source(Reading, Location):
    """A corpus."""

    clean: Cleaning = setting("`none` or `minimal`.", Cleaning())
