"""`datasets`: sources, a tokenizer and a split."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from tokenonce.config.base import Invalid, Parse, Section, setting
from tokenonce.config.dedup import Decontaminate, Dedup
from tokenonce.config.export import Exports
from tokenonce.config.units import Count, Several, Share, as_list


@dataclass(frozen=True, kw_only=True)
class Validation(Section):
    """What is held out. A bare share, such as `0.01`, may stand for the mapping; `0` holds nothing out."""

    fraction: Share = setting("The share of each source's documents, chosen by their hash.", 0.01)
    max_tokens: Count | None = setting("The most tokens to hold out.", None)
    sources: Several[str] = setting("Sources to hold out whole. With them, `fraction` is 0 unless given.", ())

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
    """Tokens to train on."""

    sources: Annotated[dict[str, float | None], Parse(_parse_sources, "list or mapping")] = setting(
        "A list for natural proportions, or each source's share of the tokens trained on."
    )
    tokenizer: str = setting("One of `tokenizers`.")
    validation: Validation = setting("What is held out.", Validation(max_tokens=10**7))
    dedup: Dedup = setting("`none`, `exact` or `near`.", Dedup(method="none"))
    decontaminate: Decontaminate | None = setting("Tasks with which no training document may share text.", None)
    export: Exports = setting(
        "Copies for other trainers: `dolma`, `megatron`, `datatrove`, `nanogpt`, `huggingface`.", {}
    )

    def __post_init__(self) -> None:
        for name in self.validation.sources:
            if self.sources.get(name):
                raise Invalid(f"'{name}' cannot be held out whole and have a share too", "validation", "sources")

    @property
    def all_sources(self) -> list[str]:
        return list(dict.fromkeys([*self.sources, *self.validation.sources]))

    @property
    def sought_tasks(self) -> tuple[str, ...]:
        """The tasks whose text must not be trained on."""
        return self.decontaminate.tasks if self.decontaminate else ()
