"""`datasets`: sources, a tokenizer and a split."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from tokenonce.config.base import Invalid, Parse, Section, setting
from tokenonce.config.dedup import Decontaminate, Dedup
from tokenonce.config.errors import suggest
from tokenonce.config.export import Exports
from tokenonce.config.score import Range
from tokenonce.config.units import Count, Several, Share, as_list


@dataclass(frozen=True, kw_only=True)
class Validation(Section):
    """Which documents are held out from training. `validation: 0.05` is short for `validation: {fraction: 0.05}`, and
    `0` holds nothing out.
    """

    fraction: Share = setting(
        "The share of each source's documents to hold out. They are chosen by the hash of their text.", 0.01
    )
    max_tokens: Count | None = setting(
        "The most tokens that `fraction` may hold out. The default limit of 10 million applies only if you leave out "
        "`validation` altogether.",
        None,
    )
    sources: Several[str] = setting(
        "Sources to hold out whole. If you name any, `fraction` is 0 unless you set it too.", ()
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return {"fraction": value}
        return {"fraction": 0, **value} if value.get("sources") else value

    def __post_init__(self) -> None:
        if self.fraction == 1:
            raise Invalid("should be below 1, or nothing is left to train on")


def _parse_weight(name: str, weight: Any) -> float:
    text = str(weight).strip()
    with suppress(ValueError):
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 < number < math.inf:
            return number
    raise Invalid(f"should be a share above 0, such as 0.7, not {weight!r}", name)


def _parse_sources(value: Any) -> Any:
    if isinstance(value, dict) and value:
        return {name: _parse_weight(name, weight) for name, weight in value.items()}
    names = as_list(value)
    if not names or any(isinstance(name, dict | list) for name in names) or len(set(names)) < len(names):
        raise ValueError("should be a list of sources, each named once")
    return dict.fromkeys(names)


@dataclass(frozen=True, kw_only=True)
class Dataset(Section):
    """The tokens of one or more sources under one tokenizer, split into training and validation."""

    sources: Annotated[dict[str, float | None], Parse(_parse_sources, "list or mapping")] = setting(
        "A list of sources, which are trained on in proportion to their size. Or a mapping from each source to its "
        "share of the tokens trained on, which makes a [mixture](recipes/mixture.md)."
    )
    tokenizer: str = setting("The name of one of the `tokenizers`.")
    validation: Validation = setting(
        "Which documents are held out from training, to measure the loss on.", Validation(max_tokens=10**7)
    )
    dedup: Dedup = setting(
        "Which [duplicates](deduplication.md) to leave out: none, exact copies, or near copies too.",
        Dedup(method="none"),
    )
    decontaminate: Decontaminate | None = setting(
        "Leaves out training documents that share text with these tasks. Without it, none are looked for.", None
    )
    where: dict[str, Range] = setting(
        "Maps names of the sources' `scores` to ranges, as in `{edu: {min: 3}}`. Only documents within all of them are "
        "[trained on](scores.md#selecting).",
        {},
    )
    export: Exports = setting(
        "The formats in which to [copy the tokens](exports.md) for other trainers: `dolma`, `megatron`, `datatrove`, "
        "`nanogpt` or `huggingface`.",
        {},
    )
    sweep: dict[str, Any] = setting(
        "Maps settings to lists of values, as in `{where.edu.min: [2, 3]}`, and makes [a dataset for each "
        "combination](scores.md#several-thresholds).",
        {},
    )

    def __post_init__(self) -> None:
        for score, ends in self.where.items():
            for name in (name for name in ends.sources if name not in self.trained_sources):
                advice = suggest(name, self.trained_sources)
                raise Invalid(f"this dataset trains on no source '{name}'; {advice}", "where", score, "sources")
        for name in self.validation.sources:
            if self.sources.get(name):
                raise Invalid(f"'{name}' cannot be held out whole and have a share too", "validation", "sources")

    @property
    def all_sources(self) -> list[str]:
        return list(dict.fromkeys([*self.sources, *self.validation.sources]))

    @property
    def trained_sources(self) -> list[str]:
        return [name for name in self.sources if name not in self.validation.sources]

    @property
    def selecting_scores(self) -> list[tuple[str, str]]:
        """Each source, with each of its scores that `where` asks about."""
        return [(source, name) for name, ends in self.where.items() for source in ends.sources or self.trained_sources]

    @property
    def sought_tasks(self) -> tuple[str, ...]:
        """The tasks whose text must not be trained on."""
        return self.decontaminate.tasks if self.decontaminate else ()
