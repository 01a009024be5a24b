"""The rule `download`. Each item says under `do` what kind of thing it is."""

from tokenonce.download import folders
from tokenonce.download.files import fetch_file
from tokenonce.download.hub import Repo, list_files
from tokenonce.download.names import listing_key
from tokenonce.download.raw import by_hand, pin
from tokenonce.download.web import Unreachable, Web
from tokenonce.keys import Json
from tokenonce.task import Task

_THEN = "Put them in a folder of your choice, and write `path: FOLDER` in place of `url` or `hub`."
_latest: list[tuple[Task, Web]] = []  # a job's items share connections, and the knowledge of which hosts answer


def run(task: Task, item: Json) -> None:
    if not _latest or _latest[0][0] is not task:
        _latest[:] = [(task, Web(task.say))]
    web = _latest[0][1]
    if item["do"] == "local folder":
        folders.from_disk(task, item)
    elif item["do"] == "hub folder":
        folders.from_hub(task, web, item)
    elif item["do"] == "listing":
        _list(task, web, item)
    else:
        try:
            fetch_file(task, web, item)
        except Unreachable as cause:
            lacking = task.items[task.items.index(item) :]
            raise by_hand(cause, [_address(each) for each in lacking if "name" in each], _THEN) from None


def _list(task: Task, web: Web, item: Json) -> None:
    repo, revision = Repo("dataset", item["repo"]), item["pinned"] or item["revision"]
    try:
        listing = list_files(task, web, repo, revision)
    except Unreachable as cause:
        urls = [repo.url(revision, pattern).replace("%2A", "*") for pattern in item["patterns"] or ["*"]]
        raise by_hand(cause, urls, f"{_THEN} For a mirror of the Hub, set HF_ENDPOINT.") from None
    key = listing_key(repo.name, listing.commit)
    if listing.complete or not task.store.record("listing", key):
        task.store.commit("listing", key, {}, entries=listing.files, complete=listing.complete)
    if not item["pinned"]:
        pin(task, item["key"], f"{repo.name}@{item['revision']}", listing.commit)


def _address(item: Json) -> str:
    return Repo("dataset", item["repo"]).url(item["commit"], item["path"]) if "repo" in item else item["urls"][0]
