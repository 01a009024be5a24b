"""Our part of a workflow's config, under `snakemake -s`, `include` or `module`.

Snakemake's `config` says which values count, but its reader takes `1e-4` for text and `20:00:00` for a number. So the
files are read again with ours, and each value that Python has not changed since is taken from that reading.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tokenonce.config.base import Json
from tokenonce.config.config import Config
from tokenonce.config.load import Given, default_config_file, merge, read_files
from tokenonce.workflow.internals import Snakemake

SETTINGS = {field.name for field in dataclasses.fields(Config)}


def given_config(snakemake: Snakemake, config: Json) -> Given:
    """`config` is what the Snakefile sees: the workflow's own, or what `module` was given."""
    named, after_flag = snakemake.named_config_files(), snakemake.given_config_files
    overrides, top = snakemake.config_overrides(), snakemake.top_config()
    is_module = config is not top and bool(config)
    # A workflow may have config files of its own, which have nothing to do with us.
    files = [file for file in named if is_module or holds_our_settings(snakemake, file)]
    files = [file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file for file in files + after_flag]
    theirs: Json = {}
    for values in [*map(snakemake.read_config_file, files), overrides]:
        theirs = merge(theirs, values)
    ours = merge(read_files(files), overrides)
    if is_module:
        places = dict(_places(top, ()))
        return Given(_of_module(config, places, theirs, ours), files, section=places.get(id(config), ()))
    changed = {name: value for name, value in top.items() if name in SETTINGS and value != theirs.get(name)}
    if not files and not any(isinstance(value, Mapping) for value in changed.values()):
        files = [default_config_file()]
        ours = merge(read_files(files), overrides)
    repaired = {name: _repaired(value, theirs.get(name), ours.get(name)) for name, value in changed.items()}
    return Given(ours | repaired, files, set(overrides))


def holds_our_settings(snakemake: Snakemake, file: Path) -> bool:
    return not SETTINGS.isdisjoint(snakemake.read_config_file(file))


def _places(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The keys that lead to each mapping, by its identity."""
    if isinstance(value, Mapping):
        yield id(value), keys
        for name, inner in value.items():
            yield from _places(inner, (*keys, name))


def _of_module(value: Any, places: dict[int, tuple[str, ...]], theirs: Any, ours: Any) -> Any:
    """A module's config may be a part of the workflow's, or be put together from several."""
    if id(value) in places:
        for name in places[id(value)]:
            theirs, ours = _inner(theirs, name), _inner(ours, str(name))
        return _repaired(value, theirs, ours)
    if isinstance(value, Mapping):
        return {str(name): _of_module(inner, places, theirs, ours) for name, inner in value.items()}
    return value


def _repaired(value: Any, theirs: Any, ours: Any) -> Any:
    if value == theirs and ours is not None:
        return ours
    if isinstance(value, Mapping):
        return {
            str(name): _repaired(inner, _inner(theirs, name), _inner(ours, str(name))) for name, inner in value.items()
        }
    return value


def _inner(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else None
