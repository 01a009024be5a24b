"""A user's code and files, as content. Its modules are found by reading them: the planner runs none of them."""

import ast
import os
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.units import expand_variables
from tokenonce.plan.data.folders import local_files
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Subject
from tokenonce.store.records import UserCode

INSTALLED = "installed.txt"  # an installed module's source: it is in the key, but is imported from where it is
_CALLED = {"custom": "step", "factory": "factory", "function": "function"}  # by setting


def user_function(
    plan: Planner, subject: Subject, setting: str, entry: str, args: Json, reads: Sequence[str]
) -> UserCode | None:
    """The function that `setting` names. Its `files` go by the paths at which it will find their copies."""
    module, _, function = entry.rpartition(":")
    module, paths = _code(subject, setting, module)
    places = {path: _place(path) for path in reads}
    for path, place in places.items():
        if not os.path.isfile(path):
            raise UserError(f"{subject}: there is no file {os.path.abspath(path)}. Correct `files`.")
        if not os.path.samefile(paths.setdefault(place, path), path):
            raise UserError(f"{subject}: {paths[place]} and {path} would both be copied to {place}. Rename one.")
    records = {place: local_files(plan, subject, [path]) for place, path in sorted(paths.items())}
    files = {place: next(iter(record["files"].values())) for place, record in records.items() if record}
    if len(files) < len(records):
        return None
    return {"entry": f"{module}:{function}", "args": _pointing_at_copies(args, places), "files": files}


def _place(path: str) -> str:
    normal = os.path.normpath(path)
    return os.path.basename(normal) if os.path.isabs(normal) or normal.startswith("../") else normal


def _pointing_at_copies(value: Any, places: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: _pointing_at_copies(inner, places) for name, inner in value.items()}
    if isinstance(value, list):
        return [_pointing_at_copies(inner, places) for inner in value]
    try:
        return places.get(expand_variables(value), value) if isinstance(value, str) else value
    except ValueError:
        return value


def _code(subject: Subject, setting: str, module: str) -> tuple[str, dict[str, str]]:
    """The module's name, and its source with all that it imports from beside it."""
    roots = [Path(), *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
    if module.endswith(".py") or "/" in module:
        file = Path(module).expanduser()
        roots, module = [file.parent], file.name.removesuffix(".py")
    elif not any(_sources(root, module) for root in roots) and (installed := _installed(module)):
        return module, {INSTALLED: installed}
    root = next((root for root in roots if _sources(root, module)), None)
    if root is None:
        missing = roots[0].absolute() / f"{module.replace('.', '/')}.py"
        raise UserError(
            f"{subject}: the {_CALLED[setting]}'s module is neither {missing} nor installed. Correct `{setting}`."
        )
    found: dict[str, str] = {}
    waiting = _sources(root, module)
    while waiting:
        file = waiting.pop()
        if (place := file.relative_to(root).as_posix()) not in found:
            _refuse_circle(subject, root, place)
            found[place] = str(file)
            waiting += [source for name in _imports(subject, file, place) for source in _sources(root, name)]
    return module, found


def _refuse_circle(subject: Subject, root: Path, place: str) -> None:
    """A relative import through a link that leads back up gives a module ever longer names."""
    links = [root / folder for folder in Path(place).parents[:-1] if (root / folder).is_symlink()]
    if len({link.parent.resolve() / link.name for link in links}) < len(links):
        raise UserError(f"{subject}: its code imports itself without end, through the link {links[-1]}. Remove that.")


def _sources(root: Path, module: str) -> list[Path]:
    """The files that importing `module` runs, if it lies under `root`."""
    parts = module.split(".")
    inits = [root.joinpath(*parts[: depth + 1], "__init__.py") for depth in range(len(parts))]
    own = root.joinpath(*parts[:-1], f"{parts[-1]}.py")
    return [file for file in (*inits, own) if file.is_file()] if own.is_file() or inits[-1].is_file() else []


def _imports(subject: Subject, file: Path, place: str) -> list[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise UserError(f"{subject}: {file}, line {error.lineno}: {error.msg}. Correct that code.") from None
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = [*(place.split("/")[: -node.level] if node.level else []), *filter(None, [node.module])]
            names += [".".join(base), *(".".join([*base, alias.name]) for alias in node.names)]
    return [name for name in names if name]


def _installed(module: str) -> str | None:
    top = PathFinder.find_spec(module.partition(".")[0], sys.path)
    homes = [*(top.submodule_search_locations or filter(None, [top.origin]))] if top else []
    return next((str(files[-1]) for home in homes if (files := _sources(Path(home).parent, module))), None)
