"""`sources`: where text comes from, and how its files are read."""

import re
from dataclasses import dataclass
from typing import Literal

from tokenonce.spec.base import Invalid, Section, setting
from tokenonce.spec.cleaning import Cleaning
from tokenonce.spec.reading import Reading
from tokenonce.spec.units import FilePath, Several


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
