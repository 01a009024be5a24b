"""One look at the store: what is there, what can be made now, and what must wait."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from tokenonce.config.base import Json
from tokenonce.config.cluster import Cluster
from tokenonce.config.config import Config
from tokenonce.store import Store
from tokenonce.store.ledger import Ledger

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Subject:
    """What a piece of work is for, under the name that the user gave it."""

    kind: str  # source, tokenizer, dataset, task, run, ...
    name: str

    def __str__(self) -> str:
        return f"{self.kind} '{self.name}'"


@dataclass
class Work:
    """Items of one rule that share their settings. They are spread over as many jobs as their size warrants."""

    rule: str
    subject: Subject
    settings: Json = field(default_factory=dict)
    resources: Json = field(default_factory=dict)  # Snakemake resources that win over the cluster file's
    items: dict[str, Json] = field(default_factory=dict)  # by key
    sizes: dict[str, int] = field(default_factory=dict)  # bytes to read, by key


@dataclass
class Planner:
    config: Config
    cluster: Cluster
    store: Store
    ledger: Ledger
    forced: Callable[[str, str], bool] = lambda rule, key: False  # whether `-R` still wants this key made again
    on_slurm: bool = False
    work: list[Work] = field(default_factory=list)
    waiting: list[tuple[str, Subject]] = field(default_factory=list)  # rules whose inputs are not made yet
    notices: list[str] = field(default_factory=list)
    to_note: Json = field(default_factory=dict)  # for the ledger, unless this is a dry run
    used: dict[tuple[str, str], Json] = field(default_factory=dict)  # records found, by kind and key
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def results(self) -> Path:
        return Path(self.config.results)

    def known(self, rule: str, kind: str, key: str) -> Json | None:
        """The record that `rule` makes, even if its files are gone: it is enough to derive later keys."""
        record = None if self.forced(rule, key) else self.used.get((kind, key)) or self.store.record(kind, key)
        if record:
            self.used[kind, key] = record
        return record

    def have(self, rule: str, kind: str, key: str) -> Json | None:
        """The record that `rule` makes, if its files are all there."""
        record = self.known(rule, kind, key)
        if record and not self.store.intact(record):
            del self.used[kind, key]  # a repair may change it
            return None
        return record

    def want(
        self,
        rule: str,
        subject: Subject,
        key: str,
        item: Json,
        *,
        settings: Json | None = None,
        resources: Json | None = None,
        size: int = 0,
    ) -> None:
        """Ask for work that can run now. The job gets `item` with `key` added, and `settings` on its task."""
        asked = Work(rule, subject, settings or {}, resources or {})
        for work in self.work:
            if work.rule == rule and key in work.items:
                return
            if (work.rule, work.subject, work.settings) == (rule, subject, asked.settings):
                asked = work
        if not asked.items:
            self.work.append(asked)
        asked.items[key], asked.sizes[key] = {"key": key, **item}, size

    def later(self, rule: str, subject: Subject) -> None:
        """Say that `rule` may have to run once its inputs are made, for dry runs and `status` to show."""
        if (rule, subject) not in self.waiting:
            self.waiting.append((rule, subject))


def once(function: Callable[Concatenate[Planner, P], R]) -> Callable[Concatenate[Planner, P], R]:
    """Remember an answer for the life of a planner. Not for runs, which one planner follows through their stages."""

    @functools.wraps(function)
    def remembered(plan: Planner, /, *args: P.args, **kwargs: P.kwargs) -> R:
        call = (function, args, *kwargs.items())
        if call not in plan.memo:
            plan.memo[call] = function(plan, *args, **kwargs)
        return plan.memo[call]  # type: ignore[no-any-return,unused-ignore]

    return remembered
