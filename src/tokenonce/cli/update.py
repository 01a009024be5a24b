"""`tokenonce update`: have the next run ask again what some URLs or Hub revisions stand for."""

import argparse
import os
from contextlib import suppress

from tokenonce.cli.options import add_config_options, load
from tokenonce.config.errors import UserError, suggest
from tokenonce.config.source import Location, is_bucket_pattern
from tokenonce.plan.data.remote import pinned, remote_files
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.data.tasks import task_items
from tokenonce.plan.data.urls import pin_key
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Subject
from tokenonce.stages.download.names import revision_key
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
        keys |= _location_pins(plan, Subject("source", name), source)
        for score in source.scores.values():
            if score.classifier and not os.path.exists(score.classifier):
                keys.add(revision_key("model", score.classifier, score.revision or "main"))
            elif score.fasttext and score.fasttext.hub:
                keys.add(revision_key("model", score.fasttext.hub, score.fasttext.revision or "main"))
        if source.limit and (source.url_list or not all(map(is_bucket_pattern, source.url))):
            with suppress(UserError):  # which the update may be meant to cure
                corpus(plan, name)  # the head of a file has a pin of its own
            keys |= {key for kind, key in plan.used if kind == "pin"}
    if (task := config.tasks.get(name)) and task.harness:
        with suppress(UserError):  # which the update may be meant to cure
            task_items(plan, name)  # only its definition says which data it has
        keys |= {key for kind, key in plan.used if kind == "pin"}
    elif task:
        keys |= _location_pins(plan, Subject("task", name), task)
        keys |= {pin_key(plan, task.labels)} if task.labels and "://" in task.labels else set()
    if (tokenizer := config.tokenizers.get(name)) and tokenizer.hub:
        keys.add(revision_key("model", tokenizer.hub, tokenizer.revision))
    if (run := config.runs.get(name)) and run.model.pretrained:
        keys.add(revision_key("model", run.model.pretrained, run.model.revision))
    return keys


def _location_pins(plan: Planner, subject: Subject, location: Location) -> set[str]:
    if location.hub:
        return {revision_key("dataset", location.hub, location.revision)}
    if not location.url_list:
        return set() if location.sha256 else {pin_key(plan, url) for url in location.url}
    keys = {pin_key(plan, location.url_list)} if "://" in location.url_list else set()
    with suppress(UserError):  # which the update may be meant to cure
        keys |= {file.key for file in remote_files(plan, subject, location) or () if pinned(plan, file.key)}
    return keys
