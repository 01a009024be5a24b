"""`tokenonce update`: have the next run ask again what some URLs or Hub revisions stand for."""

import argparse

from tokenonce.cli.options import add_config_options, load
from tokenonce.config.errors import UserError, suggest
from tokenonce.config.source import Location
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.planner import Planner
from tokenonce.stages.download.names import revision_key, url_key
from tokenonce.store import Store
from tokenonce.store.ledger import Ledger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a source, task, tokenizer or run of the config")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    config, cluster = load(arguments)
    known, ledger = [*config.sources, *config.tasks, *config.tokenizers, *config.runs], Ledger()
    keys: set[str] = set()
    for name in arguments.names:
        if name not in known:
            raise UserError(f"there is no source, task, tokenizer or run '{name}'; {suggest(name, known)}")
        pins = _pins(Planner(config, cluster, Store(config.store), ledger), name)
        if not pins:
            raise UserError(f"'{name}' has no URL or Hub revision that could move. Local files are always followed.")
        keys |= pins
    for key in keys:
        ledger.note(f"update:{key}", True)
    print(f"The next `snakemake` run asks again for: {', '.join(arguments.names)}")
    return 0


def _pins(plan: Planner, name: str) -> set[str]:
    config, keys = plan.config, set[str]()
    if source := config.sources.get(name):
        keys |= _location_pins(source)
        if source.limit and source.url:
            corpus(plan, name)  # the head of a file has a pin of its own
            keys |= {key for kind, key in plan.used if kind == "pin"}
    if task := config.tasks.get(name):
        keys |= _location_pins(task) | ({url_key(task.labels)} if task.labels and "://" in task.labels else set())
    if (tokenizer := config.tokenizers.get(name)) and tokenizer.hub:
        keys.add(revision_key("model", tokenizer.hub, tokenizer.revision))
    if (run := config.runs.get(name)) and run.model.pretrained:
        keys.add(revision_key("model", run.model.pretrained, run.model.revision))
    return keys


def _location_pins(location: Location) -> set[str]:
    if location.hub:
        return {revision_key("dataset", location.hub, location.revision)}
    return set() if location.sha256 else set(map(url_key, location.url))
