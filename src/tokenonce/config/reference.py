"""docs/config.md, written from the settings' own declarations: `make docs`."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from tokenonce.config.base import Parse, Section, default_of, without_none
from tokenonce.config.cluster import Cluster, Queue
from tokenonce.config.config import Config
from tokenonce.config.errors import readable_size

INTRODUCTION = """\
# Config reference

<!-- Written by `make docs` from src/tokenonce/spec. Edit the settings there. -->

`snakemake` reads `config/config.yaml`, or the files after `--configfile`, which inherit nothing from it.
`--config KEY=VALUE` wins over both. The whole config is checked before any job starts. A file may be up to 1 MB.

| Type | Written as |
|---|---|
| size | `256MB`, `1.5 GB`, `64KiB` |
| count | `1000`, `1e6`, `10M`, `2B` |
| duration | `90m`, `20h`, `1d12h`, or as for Slurm: `30`, `30:00`, `20:00:00`, `2-00` |
| share | `0.01` or `1%` |
| path | Relative to the working directory. `~` and `$VARIABLES` expand, and an unset one is an error. |
| list | A single item may stand for a list of one. |
| NAME | Up to 100 letters, digits and `. _ = + -`. No name is part of a key. |
"""
PLAIN_TYPES = {str: "text", int: "integer", float: "number", bool: "true or false"}


def reference() -> str:
    seen: set[type] = set()
    return "\n".join([INTRODUCTION, *_section(Config, "", seen), *_section(Cluster, "cluster file", seen)])


def _section(section: Any, path: str, seen: set[type]) -> Iterator[str]:
    seen.add(section)
    heading = "The config file" if not path else "The cluster file" if section is Cluster else f"`{path}`"
    lines = [f"{'##' if section in (Config, Cluster) else '###'} {heading}", "", inspect.getdoc(section) or "", ""]
    lines += ["| Setting | Type | Default | Meaning |", "|---|---|---|---|"]
    hints, inner = get_type_hints(section, include_extras=True), []
    inherited = {field.name for field in dataclasses.fields(Queue)} if Queue in section.__bases__ else set()
    for field in dataclasses.fields(section):
        if field.name not in inherited:
            kind, doc = _type_name(hints[field.name]), field.metadata["doc"].replace("|", "\\|")
            lines.append(f"| `{field.name}` | {kind} | {_default(field, kind)} | {doc} |")
            prefix = "" if section in (Config, Cluster) else f"{path}."
            inner += _sections_in(hints[field.name], prefix + field.name)
    yield "\n".join(lines) + "\n"
    for inner_section, inner_path in inner:
        if inner_section not in seen:
            yield from _section(inner_section, inner_path, seen)


def _sections_in(kind: Any, path: str) -> list[tuple[type, str]]:
    if isinstance(kind, type) and issubclass(kind, Section):
        return [(kind, path)]
    inner_path = f"{path}.NAME" if get_origin(kind) is dict else path
    return [found for argument in get_args(kind) for found in _sections_in(argument, inner_path)]


def _type_name(kind: Any) -> str:
    kind = without_none(kind)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        labels = [each.label for each in arguments[1:] if isinstance(each, Parse) and each.label]
        return labels[-1] if labels else _type_name(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin is tuple:
        return f"list of {_type_name(arguments[0])}"
    return PLAIN_TYPES.get(kind, "mapping")


def _default(field: dataclasses.Field[Any], kind: str) -> str:
    value = default_of(field)
    if value is dataclasses.MISSING:
        return "required"
    if isinstance(value, Section):
        value = value.keyed()
    if value is None or value in ((), {}):
        return ""
    if kind == "size":
        return f"`{readable_size(value).replace(' ', '')}`"
    text = str(list(value) if isinstance(value, tuple) else value).replace("'", "")
    return f"`{text.lower() if isinstance(value, bool) else text}{'m' * (kind == 'duration')}`"


if __name__ == "__main__":
    print(reference(), end="")
