"""Tokenizers, models and a user's loose files, each as one folder of the store."""

import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from tokenonce.config.errors import UserError, some
from tokenonce.job.job import Job
from tokenonce.stages.download import choose
from tokenonce.stages.download.items import LocalFolderItem, Recipe
from tokenonce.stages.download.names import folder_key
from tokenonce.store import stamps


def from_disk(job: Job, item: LocalFolderItem) -> None:
    with job.store.draft() as folder:
        folder.mkdir()
        with ExitStack() as unchanged:
            hashes = {}
            for name, path in item["paths"].items():
                hashes[name] = unchanged.enter_context(stamps.reading(job.ledger, path))
                shutil.copyfile(path, folder / name)
                job.progress.advance(os.path.getsize(folder / name))
        make_record(job, item["recipe"], folder_key(item["recipe"], hashes), folder)


def make_record(job: Job, recipe: Recipe, key: str, folder: Path) -> None:
    if recipe["make"] == "tokenizer":
        from tokenonce.data.tokenizers.adopt import adopt

        adopt(job.store, key, folder, recipe["eos_token"], recipe.get("bos_token"))
        return
    if recipe["make"] in ("model", "classifier"):
        _check_weights(folder)
    job.store.commit("folder", key, job.store.keep_folder(folder))


def _check_weights(folder: Path) -> None:
    from safetensors import SafetensorError, safe_open

    index = folder / choose.WEIGHTS_INDEX
    try:
        names = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {choose.WEIGHTS}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{index.name} is not an index of weights. Fetch or save the model again.") from None
    if absent := sorted(names - set(os.listdir(folder))):
        raise UserError(f"{index.name} names files that are not beside it: {some(absent)}. Fetch them too.")
    for name in sorted(names):
        try:
            safe_open(folder / name, "numpy")
        except SafetensorError:
            raise UserError(
                f"{name} is cut short, or is a Git LFS pointer or a web page. Fetch it again (`git lfs pull` in a "
                "clone; by hand, from the URL with /resolve/ and not /blob/)."
            ) from None
