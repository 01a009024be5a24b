"""What Snakemake needs when it parses the Snakefile again for one job, on a node or in a process of its own.

It plans nothing there, and reads copies of the config files, so that an edit cannot affect a job in the queue.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.store.files import read_json, write_json
from tokenonce.workflow.internals import Snakemake
from tokenonce.workflow.places import Places

_LAUNCH = "TOKENONCE_LAUNCH"


def leave_for_nodes(snakemake: Snakemake, places: Places, launch: str, facts: Json, with_config: bool) -> None:
    """Only the user's own rules need the config. It may hold secrets, so it is not copied without need."""
    folder, copies = places.jobs_folder(launch).absolute(), []
    if with_config:
        os.environ[_variable(places)] = launch
        write_json(folder / "facts.json", facts)
        for number, file in enumerate(snakemake.given_config_files):
            copies.append(Path(shutil.copy(file, folder / f"config-{number}{file.suffix}")))
    snakemake.give_nodes_config_files(copies)


def left_by_coordinator(places: Places) -> Json:
    with suppress(KeyError, FileNotFoundError):
        return read_json(places.jobs_folder(os.environ[_variable(places)]) / "facts.json")
    return {"config": {}, "targets": {"all": [], "prepare": []}}


def _variable(places: Places) -> str:
    return f"{_LAUNCH}_{places.module}" if places.module else _LAUNCH
