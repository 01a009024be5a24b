"""`runs`: a model, and how it is trained and evaluated."""

from dataclasses import dataclass

from tokenonce.spec.base import Section, setting


@dataclass(frozen=True, kw_only=True)
class Run(Section):
    """A run."""

    dataset: str | None = setting("One of `datasets`.", None)
