"""A tokenizer or a model, gathered from the Hub."""

import os
import shutil
from functools import partial
from pathlib import Path

from tokenonce.job.job import Job
from tokenonce.stages.download import choose
from tokenonce.stages.download.folders import make_record
from tokenonce.stages.download.hub import Repo, hub_file, list_files
from tokenonce.stages.download.items import HubFolderItem
from tokenonce.stages.download.names import folder_key, revision_key
from tokenonce.stages.download.raw import by_hand, pin
from tokenonce.stages.download.web import Unreachable, Web

_USUAL_FILES = {
    "tokenizer": ["tokenizer.json", "tokenizer_config.json"],
    "model": ["config.json", choose.WEIGHTS, "tokenizer.json", "tokenizer_config.json"],
    "config": ["config.json"],
}
_USUAL_FILES["classifier"] = _USUAL_FILES["model"]
_LOCAL_SETTING = {
    "tokenizer": "`path: FOLDER` in place of `hub`",
    "classifier": "`classifier: FOLDER`",
    "copy": "the file's path in place of `hub` and `file`",
}


def from_hub(job: Job, web: Web, item: HubFolderItem) -> None:
    repo, recipe = Repo("model", item["repo"]), item["recipe"]
    revision, one = item["pinned"] or item["revision"], recipe.get("file")
    files_among = partial(choose.named_file, one) if one else choose.FILES_OF[recipe["make"]]
    names = [one] if one else _USUAL_FILES[recipe["make"]]
    try:
        listing = list_files(job, web, repo, revision)
        names = files_among(listing.files, repo.name if listing.complete else f"the cached copy in {repo.cache}")
        web.tally.whole = sum(listing.files[name]["size"] for name in names)
        records = {name: hub_file(job, web, repo, listing.commit, name, listing.files[name]) for name in names}
    except Unreachable as cause:
        if stored := item.get("stored"):
            job.say(f"{cause}, so the stored copy of its tokenizer is corrected.")
            make_record(job, recipe, folder_key(recipe, [repo.name, revision]), job.store.folder({"files": stored}))
            return
        setting = _LOCAL_SETTING.get(recipe["make"], "`pretrained: FOLDER`")
        then = f"Put them in a folder of your choice, and write {setting}. For a mirror of the Hub, set HF_ENDPOINT."
        raise by_hand(cause, [repo.url(revision, name) for name in names], then) from None
    with job.store.draft() as folder:
        folder.mkdir()
        for name, record in records.items():
            _link(job.store.path(record["files"]["raw"]), folder / os.path.basename(name))
        make_record(job, recipe, folder_key(recipe, [repo.name, listing.commit]), folder)
    if not item["pinned"]:
        key = revision_key("model", repo.name, item["revision"])
        pin(job, key, f"{repo.name}@{item['revision']}", listing.commit)


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)  # weights are large
    except OSError:
        shutil.copyfile(source, target)
