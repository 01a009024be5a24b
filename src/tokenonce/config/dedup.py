"""`dedup` and `decontaminate`: documents that a dataset leaves out, though their tokens stay in the shards."""

from dataclasses import dataclass
from typing import Any, Literal

from tokenonce.config.base import Invalid, Section, setting
from tokenonce.config.units import Count, Several

MOST_WORDS, MOST_HASHES = 1000, 10_000


@dataclass(frozen=True, kw_only=True)
class Dedup(Section):
    """Deduplication across all of a dataset's sources. `dedup: exact` is short for `dedup: {method: exact}`."""

    method: Literal["none", "exact", "near"] = setting(
        "`exact` finds identical texts, and `near` finds similar ones with MinHash. The default here applies when "
        "`dedup` is a mapping.",
        "near",
    )
    ngram: Count = setting("For `near`: documents are compared by their runs of this many words.", 5)
    bands: Count = setting(
        "For `near`: the number of bands of hashes. Two documents that agree in any one band are duplicates.", 14
    )
    rows: Count = setting(
        "For `near`: the number of hashes in each band. With more, documents must be more alike to match.", 8
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"method": value}

    def __post_init__(self) -> None:
        if self.method != "near" and self.keyed("ngram", "bands", "rows"):
            raise Invalid("ngram, bands and rows go with `method: near`")
        if self.ngram > MOST_WORDS:
            raise Invalid(f"should be at most {MOST_WORDS}", "ngram")
        if self.bands * self.rows > MOST_HASHES:
            raise Invalid(f"bands times rows should be at most {MOST_HASHES:,}")


@dataclass(frozen=True, kw_only=True)
class Decontaminate(Section):
    """Leaves out training documents that share text with tasks. `decontaminate: [lambada]` is short for
    `decontaminate: {tasks: [lambada]}`.
    """

    tasks: Several[str] = setting("The names of the `tasks` whose text is looked for.")
    ngram: Count = setting("A document is left out if it shares this many words in a row with an item of a task.", 13)
    min_words: Count = setting(
        "An item with fewer than `ngram` words is looked for as a whole, if it has at least this many.", 8
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"tasks": value}

    def __post_init__(self) -> None:
        if self.ngram > MOST_WORDS:
            raise Invalid(f"should be at most {MOST_WORDS}", "ngram")
