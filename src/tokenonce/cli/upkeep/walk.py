"""Walking a store."""

import os
from collections.abc import Iterator
from pathlib import Path

from tokenonce.config.errors import UserError
from tokenonce.store import Store
from tokenonce.store.records import Record


def records(store: Store) -> Iterator[tuple[str, str, Record | None]]:
    """Every record's kind, key and content, which is None if it cannot be read."""
    if not (store.root / "store.json").exists():
        raise UserError(f"{store.root} is not a store. Give the project's --configfile, or the --store.")
    for path in (store.root / "records").glob("*/*/*.json"):
        yield path.parent.parent.name, path.stem, store.record(path.parent.parent.name, path.stem)


def files_under(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, _, names in os.walk(path):
        yield from (Path(folder, name) for name in names)
