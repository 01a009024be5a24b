"""`report.html`: one page with no script and nothing to fetch."""

import functools
import platform
import time
from contextlib import suppress
from importlib import metadata
from typing import TYPE_CHECKING

from tokenonce.config.base import Json
from tokenonce.stages.publish.comparison.files import for_report
from tokenonce.stages.publish.report.corpus import describe_dataset, funnel
from tokenonce.stages.publish.report.costs import costs
from tokenonce.stages.publish.report.curves import charts
from tokenonce.stages.publish.report.scores import score_tables
from tokenonce.stages.publish.report.spikes import describe_spikes
from tokenonce.stages.publish.report.templating import environment
from tokenonce.stages.publish.views import ReportView
from tokenonce.store import Store
from tokenonce.store.records import TokenizerRecord

if TYPE_CHECKING:
    from tokenizers import Tokenizer

PACKAGES = ("snakemake", "tokenizers", "gigatoken", "tokie", "ftfy", "pycld2", "numpy", "torch", "transformers")


def render(store: Store, view: ReportView, began: float) -> str:
    @functools.lru_cache(1)
    def load(path: str) -> "Tokenizer":
        from tokenizers import Tokenizer

        return Tokenizer.from_file(path)

    def load_of(record: TokenizerRecord) -> "Tokenizer":
        return load(str(store.path(record["files"]["tokenizer.json"])))

    sources = {source["name"]: source for source in view["sources"]}
    in_datasets = {name for dataset in view["datasets"] for name in dataset["names"]}
    runs: list[Json] = [{**run, "number": number} for number, run in enumerate(view["runs"])]
    spikes = describe_spikes(store, view, runs)
    return (
        environment()
        .get_template("page.html")
        .render(
            view=view,
            runs=runs,
            datasets=[describe_dataset(store, dataset, sources, load_of) for dataset in view["datasets"]],
            other_sources=[funnel(source) for name, source in sources.items() if name not in in_datasets],
            charts=charts(store, runs, spikes),
            spikes=spikes,
            scores=score_tables(runs),
            comparisons=list(map(for_report, view.get("comparisons", []))),
            costs=costs(view["work"], began),
            versions=_versions(view["version"]),
            written=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        )
    )


def _versions(ours: str) -> dict[str, str]:
    found = {"tokenonce": ours, "Python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
