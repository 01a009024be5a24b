"""The config file as a whole, and the names by which its sections refer to each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tokenonce.config.base import Invalid, Section, setting
from tokenonce.config.comparison import Comparison, check_comparisons
from tokenonce.config.continuing import inherit_training
from tokenonce.config.conversations import fitted_to_sources
from tokenonce.config.dataset import Dataset
from tokenonce.config.errors import suggest
from tokenonce.config.lineage import check_lineage, dataset_of
from tokenonce.config.run import Run
from tokenonce.config.source import Location, Source
from tokenonce.config.sweep import expand_sweeps
from tokenonce.config.task import Task, check_tasks
from tokenonce.config.tokenizer import Tokenizer
from tokenonce.config.units import FilePath, Named, Size


@dataclass(frozen=True, kw_only=True)
class Config(Section):
    """The top level of the config. Every setting is optional."""

    store: FilePath = setting(
        "The folder in which all work is kept. Several projects and people may share one [store](store.md).", "store"
    )
    results: FilePath = setting("The folder in which the [results](results.md) appear.", "results")
    cluster: FilePath = setting("The cluster file to use: the name of one in `config/clusters/`, or a path.", "default")
    shard_size: Size = setting(
        "The mean size of the pieces that a source's text is cut into. Each piece becomes one shard of tokens.",
        256 * 10**6,
    )
    sources: Named[Source] = setting("The corpora to read, each under a name of your choice.", {})
    tokenizers: Named[Tokenizer] = setting("The tokenizers to fetch or train, each under a name of your choice.", {})
    datasets: Named[Dataset] = setting("The datasets to prepare, each under a name of your choice.", {})
    tasks: Named[Task] = setting("The benchmark tasks to score models on, each under a name of your choice.", {})
    runs: Named[Run] = setting("The models to train or score, each under a name of your choice.", {})
    comparisons: Named[Comparison] = setting(
        "The comparisons to draw between runs, each under a name of your choice.", {}
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        return inherit_training(expand_sweeps(value))

    def location(self, kind: str, name: str) -> Location:
        """Where the files of a source or of a task are."""
        return self.sources[name] if kind == "source" else self.tasks[name]

    def __post_init__(self) -> None:
        if self.shard_size < 100:
            raise Invalid("needs a unit, as in 256MB", "shard_size")
        for name, tokenizer in self.tokenizers.items():
            if tokenizer.train:
                _refer(tokenizer.train.sources, self.sources, "source", "tokenizers", name, "train", "sources")
        for name, dataset in self.datasets.items():
            _refer(dataset.sources, self.sources, "source", "datasets", name, "sources")
            _refer(dataset.validation.sources, self.sources, "source", "datasets", name, "validation", "sources")
            _refer([dataset.tokenizer], self.tokenizers, "tokenizer", "datasets", name, "tokenizer")
            if dataset.decontaminate:
                _refer(dataset.decontaminate.tasks, self.tasks, "task", "datasets", name, "decontaminate")
            for source, score in dataset.selecting_scores:
                if score not in (known := self.sources[source].scores):
                    raise Invalid(self._lacking_score(dataset, source, score, known), "datasets", name, "where", score)
        for name, run in self.runs.items():
            _refer([run.dataset], self.datasets, "dataset", "runs", name, "dataset")
            _refer(run.evaluate, self.tasks, "task", "runs", name, "evaluate")
            _refer(run.snapshot_tasks, self.tasks, "task", "runs", name, "snapshots", "evaluate")
        check_lineage(self.runs)
        for name in self.runs:
            if dataset_name := dataset_of(self.runs, name):
                sources = {source: self.sources[source] for source in self.datasets[dataset_name].all_sources}
                self.runs[name] = fitted_to_sources(self.runs, name, sources)
        check_tasks(self.tasks, self.runs)
        check_comparisons(self.comparisons, self.runs)

    def _lacking_score(self, dataset: Dataset, source: str, score: str, known: Mapping[str, object]) -> str:
        lack = f"the source '{source}' has no score '{score}'"
        if having := [name for name in dataset.trained_sources if score in self.sources[name].scores]:
            return f"{lack}. Give it one, or add `sources: [{', '.join(having)}]` here to keep all of the others"
        if known:
            return f"{lack}; {suggest(score, known)}"
        return f"{lack}. To select by a field of its records, give it `scores: {{{score}: {{field: {score}}}}}`"


def _refer(names: Iterable[str | None], known: Mapping[str, object], kind: str, *at: str) -> None:
    for name in names:
        if name is not None and name not in known:
            raise Invalid(f"there is no {kind} '{name}'; {suggest(name, known)}", *at)
