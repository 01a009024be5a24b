"""The rule `download`. Each item says under `do` what kind of thing it is."""

from tokenonce.download import folders
from tokenonce.download.head import Head
from tokenonce.download.hub import Repo, hub_file, list_files
from tokenonce.download.names import listing_key, raw_key
from tokenonce.download.python_text import write_python_text
from tokenonce.download.raw import by_hand, obtain, pin
from tokenonce.download.transfer import Wanted
from tokenonce.download.web import Unreachable, Web
from tokenonce.keys import Json
from tokenonce.spec.reading import Reading
from tokenonce.spec.source import PYTHON_TEXTS
from tokenonce.task import Task

_THEN = "Put them in a folder of your choice, and write `path: FOLDER` in place of `url` or `hub`."


def run(task: Task, item: Json) -> None:
    web = Web(task.say)
    with web.session:
        if item["do"] == "local folder":
            folders.from_disk(task, item)
        elif item["do"] == "hub folder":
            folders.from_hub(task, web, item)
        elif item["do"] == "listing":
            _list(task, web, item)
        else:
            try:
                _file(task, web, item)
            except Unreachable as cause:
                raise by_hand(cause, [_address(each) for each in task.items if "name" in each], _THEN) from None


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


def _file(task: Task, web: Web, item: Json) -> None:
    head = Head(item["name"], Reading.restore(item["reading"]), item["limit"]) if "limit" in item else None
    if item["do"] == "hub file":
        repo = Repo("dataset", item["repo"])
        record = hub_file(task, web, repo, item["commit"], item["path"], item["facts"], head)
    elif item["urls"][0] in PYTHON_TEXTS:
        with task.store.draft() as draft:
            write_python_text(item["urls"][0], draft)
            file = task.store.keep(draft)
        record = task.store.commit("raw", raw_key(file), {"raw": file})
    else:
        wanted = Wanted(item["name"], item["urls"], sha256=item["sha256"])
        record = obtain(task, web, wanted, item["whole"], head=head)
    file = record["files"]["raw"]
    if item["moving"] and record["kind"] == "raw":
        pin(task, item["whole"], item["name"], file["sha256"])
    if head:
        task.store.commit("raw", raw_key(file), {"raw": file})
        pin(task, item["key"], item["name"], file["sha256"], quietly=True)


def _address(item: Json) -> str:
    return Repo("dataset", item["repo"]).url(item["commit"], item["path"]) if "repo" in item else item["urls"][0]
