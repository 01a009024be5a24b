"""The units of a plan: a step is one stage applied to one subject, and its work is the items that the store lacks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from tokenonce.config.training import Resources
from tokenonce.job.job import Item

SubjectKind = Literal[
    "source", "score", "tokenizer", "task", "dataset", "format", "run", "step", "comparison", "project"
]
NEEDS = "source_needs"  # the rule of a step with no work of ours: the user's own rules make the subject's `needs`


class Subject(NamedTuple):
    """What work is for, under the name that the user gave it."""

    kind: SubjectKind
    name: str

    def __str__(self) -> str:
        return f"{self.kind} '{self.name}'"


class Step(NamedTuple):
    rule: str
    subject: Subject
    using: Subject | None = None  # where a subject can have several steps of one rule, such as one for each tokenizer

    @property
    def name(self) -> str:
        return f"{self.subject.name}.{self.using.name}" if self.using else self.subject.name


@dataclass
class Work:
    """A step's items that can run now. They are spread over as many jobs as their size warrants."""

    step: Step
    settings: Mapping[str, Any] = field(default_factory=dict)
    resources: Resources = field(default_factory=Resources)  # they win over the cluster file's
    items: dict[str, Item] = field(default_factory=dict)  # by key
    sizes: dict[str, int] = field(default_factory=dict)  # bytes to read, by key
    bytes_to_come: int = 0  # of a download: all that the store must hold in the end, if later work brings more

    def only(self, keys: Collection[str]) -> "Work":
        return replace(self, items={key: self.items[key] for key in keys}, sizes={key: self.sizes[key] for key in keys})
