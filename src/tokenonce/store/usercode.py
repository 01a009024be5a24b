"""Laying out the store's copies of a user's code and files, so that what runs is what the key was made from."""

import shutil
from pathlib import Path

from tokenonce.config.errors import UserError
from tokenonce.store import Store
from tokenonce.store.keys import file_sha256
from tokenonce.store.records import Files


def lay_out(store: Store, files: Files, folder: str) -> None:
    for place, file in files.items():
        copy = Path(folder, place)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(store.path(file), copy)
        if file_sha256(copy) != file["sha256"]:  # this is code, and others may write to the store
            raise UserError(f"the store's copy of {place} has changed. Remove {store.path(file)} and run again.")
