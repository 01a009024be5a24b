"""`datasets`: sources, a tokenizer and a split."""

from dataclasses import dataclass
from typing import Annotated, Any

from tokenonce.spec.base import Invalid, Parse, Section, setting
from tokenonce.spec.units import Count, Share, as_list


@dataclass(frozen=True, kw_only=True)
class Validation(Section):
    """What is held out. A bare share, such as `0.01`, may stand for the mapping; `0` holds nothing out."""

    fraction: Share = setting("The share of each source's documents, chosen by their hash.", 0.01)
    max_tokens: Count | None = setting("The most tokens to hold out.", None)

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"fraction": value}

    def __post_init__(self) -> None:
        if self.fraction == 1:
            raise Invalid("should be below 1, or nothing is left to train on")


def _parse_sources(value: Any) -> Any:
    names = as_list(value)
    if not names or any(isinstance(name, dict | list) for name in names) or len(set(names)) < len(names):
        raise ValueError("should be a list of sources, each named once")
    return dict.fromkeys(names)


@dataclass(frozen=True, kw_only=True)
class Dataset(Section):
    """Tokens to train on."""

    sources: Annotated[dict[str, float | None], Parse(_parse_sources, "list")] = setting("Its sources.")
    tokenizer: str = setting("One of `tokenizers`.")
    validation: Validation = setting("What is held out.", Validation(max_tokens=10**7))
