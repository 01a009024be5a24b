"""`dedup` and `decontaminate`: documents that a dataset leaves out, though their tokens stay in the shards."""

from dataclasses import dataclass
from typing import Any, Literal

from tokenonce.config.base import Invalid, Section, setting
from tokenonce.config.units import Count, Several

MOST_WORDS, MOST_HASHES = 1000, 10_000


@dataclass(frozen=True, kw_only=True)
class Dedup(Section):
    """Deduplication over all of a dataset's sources. A method's name may stand for the mapping."""

    method: Literal["none", "exact", "near"] = setting("`exact` compares whole texts; `near` uses MinHash.", "near")
    ngram: Count = setting("For `near`: the words in each of the runs that are compared.", 5)
    bands: Count = setting("For `near`: documents that agree in any one band are duplicates.", 14)
    rows: Count = setting("For `near`: the hashes in a band.", 8)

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
    """Leaves out training documents that share text with tasks. A list of tasks may stand for the mapping."""

    tasks: Several[str] = setting("Some of `tasks`.")
    ngram: Count = setting("How many words in a row a document must share with an item.", 13)
    min_words: Count = setting("An item shorter than `ngram` is sought whole, if it has this many words.", 8)

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"tasks": value}

    def __post_init__(self) -> None:
        if self.ngram > MOST_WORDS:
            raise Invalid(f"should be at most {MOST_WORDS}", "ngram")
