"""What Snakemake needs when it parses the Snakefile again for one job, on a node or in a process of its own.

It plans nothing there, and reads copies of the config files, so that an edit cannot affect a job in the queue.
"""

import os
import shutil
from contextlib import suppress

from tokenonce.config.base import Json
from tokenonce.store.files import read_json, write_json
from tokenonce.workflow.internals import Snakemake
from tokenonce.workflow.places import Places

_LAUNCH = "TOKENONCE_LAUNCH"


def leave_for_nodes(snakemake: Snakemake, places: Places, launch: str, facts: Json) -> None:
    folder, variable = places.jobs_folder(launch).absolute(), _variable(places)
    with suppress(TypeError):  # the user's own keys may hold what JSON cannot, and then come from the copies alone
        write_json(folder / "facts.json", facts)
        os.environ[variable] = launch
    folder.mkdir(parents=True, exist_ok=True)
    files = snakemake.config_files()[1]
    snakemake.give_nodes_config_files(
        [shutil.copyfile(file, folder / f"config-{number}{file.suffix}") for number, file in enumerate(files)]
    )


def left_by_coordinator(places: Places) -> Json:
    with suppress(KeyError, FileNotFoundError):
        return read_json(places.jobs_folder(os.environ[_variable(places)]) / "facts.json")
    return {"config": {}, "targets": {"all": [], "prepare": []}}


def _variable(places: Places) -> str:
    return f"{_LAUNCH}_{places.module}" if places.module else _LAUNCH
