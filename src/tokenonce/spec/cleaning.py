"""`clean`: what is done to a source's text before it is tokenized."""

from dataclasses import dataclass
from typing import Any, Literal

from tokenonce.spec.base import Section, setting


@dataclass(frozen=True, kw_only=True)
class Cleaning(Section):
    """Cleaning. A preset's name may stand for the mapping."""

    preset: Literal["none", "minimal"] = setting("The steps to start from.", "minimal")

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"preset": value} if isinstance(value, str) else value
