"""`tokenonce verify`: check every hash in the store, and name what is damaged and what has read it."""

import argparse

from tokenonce.cli.options import add_config_options, load
from tokenonce.cli.upkeep.doubts import doubts
from tokenonce.cli.upkeep.verify import ALTERED, verify
from tokenonce.config.errors import UserError, readable_size
from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.data.shards import shard_key, template_for
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs.weights import final_model
from tokenonce.plan.survey import survey
from tokenonce.store import Store
from tokenonce.store.damage import once_damaged, set_aside
from tokenonce.store.records import StoredFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_options(parser)
    parser.add_argument("--set-aside", action="store_true", help="move damaged files away, for the next run to repair")


def run(arguments: argparse.Namespace) -> int:
    config, cluster = load(arguments)
    store = Store(config.store)
    verdict = verify(store)
    print(f"Checked {verdict.files:,} files ({readable_size(verdict.size)}): {len(verdict.damaged):,} damaged.")
    altered, earlier = {damage.path for damage in verdict.damaged if damage.problem == ALTERED}, once_damaged(store)
    if not (verdict.damaged or earlier):
        return 0

    def is_damaged(file: StoredFile) -> bool:
        return (path := store.path(file)) in altered or (path.name, file["size"]) in earlier

    try:
        plan = survey(config, cluster)
        names, in_doubt = _names(plan), list(doubts(plan, is_damaged))
    except UserError as error:
        names, in_doubt = {}, [f"This config cannot be planned, so the runs that read damage are not named: {error}"]
    for damage in verdict.damaged:
        kind, key = next((owner for owner in damage.records if owner[1] in names), damage.records[0])
        print(f"{names.get(key, f'a {kind} record')}: {damage.path} {damage.problem}")
    for line in in_doubt:
        print(line)
    if not verdict.damaged:
        return 0
    if arguments.set_aside:
        for damage in verdict.damaged:
            set_aside(store, damage.path)
        print(f"Moved to {store.root / 'damaged'}. The next run makes these again, and nothing else.")
        return 0
    print("Run `tokenonce verify --set-aside`, and the next run makes these again.")
    return 1


def _names(plan: Planner) -> dict[str, str]:
    """What this config calls the records, by key."""
    names = {}
    for name in plan.config.tokenizers:
        if record := tokenizer(plan, name):
            names[record["key"]] = f"tokenizer '{name}'"
    for name in plan.config.datasets:
        if prepared := dataset(plan, name):
            names[prepared.record["key"]] = f"dataset '{name}'"
    for name in plan.config.runs:
        if (model := final_model(plan, name)) and model.record:
            names.setdefault(model.record["key"], f"run '{name}'")
    for source in plan.config.sources:
        users = {spec.tokenizer for spec in plan.config.datasets.values() if source in spec.all_sources}
        for piece in corpus(plan, source).pieces():
            file, cut, number, clean = piece.provenance
            names[cut] = f"source '{source}', the raw text of {file}"
            if piece.extracted:
                names[piece.extracted.key] = f"source '{source}', the pages' text in piece {number + 1} of {file}"
            names[clean] = f"source '{source}', the text of piece {number + 1} of {file}"
            for name in users:
                if record := tokenizer(plan, name):
                    names[shard_key(piece, record, template_for(plan, source, name))] = (
                        f"source '{source}', the '{name}' shard of piece {number + 1} of {file}"
                    )
    return names
