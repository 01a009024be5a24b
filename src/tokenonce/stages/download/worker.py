"""The rule `download`. Each item says under `do` what kind of thing it is."""

from tokenonce.config.base import Json
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.download import folders
from tokenonce.stages.download.files import fetch_file
from tokenonce.stages.download.hub import Repo, list_files
from tokenonce.stages.download.names import listing_key
from tokenonce.stages.download.raw import by_hand, pin
from tokenonce.stages.download.web import Unreachable, Web

_THEN = "Put them in a folder of your choice, and write `path: FOLDER` in place of `url` or `hub`."
_latest: list[tuple[Job, Web]] = []  # a job's items share connections, and the knowledge of which hosts answer


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    if not _latest or _latest[0][0] is not job:
        _latest[:] = [(job, Web(job.say))]
    web = _latest[0][1]
    if item["do"] == "local folder":
        folders.from_disk(job, item)
    elif item["do"] == "hub folder":
        folders.from_hub(job, web, item)
    elif item["do"] == "listing":
        _list(job, web, item)
    else:
        try:
            fetch_file(job, web, item)
        except Unreachable as cause:
            lacking = job.items[job.items.index(item) :]
            raise by_hand(cause, [_address(each) for each in lacking if "name" in each], _THEN) from None


def _list(job: Job, web: Web, item: Json) -> None:
    repo, revision = Repo("dataset", item["repo"]), item["pinned"] or item["revision"]
    try:
        listing = list_files(job, web, repo, revision)
    except Unreachable as cause:
        urls = [repo.url(revision, pattern).replace("%2A", "*") for pattern in item["patterns"] or ["*"]]
        raise by_hand(cause, urls, f"{_THEN} For a mirror of the Hub, set HF_ENDPOINT.") from None
    key = listing_key(repo.name, listing.commit)
    if listing.complete or not job.store.record("listing", key):
        job.store.commit("listing", key, {}, entries=listing.files, complete=listing.complete)
    if not item["pinned"]:
        pin(job, item["key"], f"{repo.name}@{item['revision']}", listing.commit)


def _address(item: Json) -> str:
    return Repo("dataset", item["repo"]).url(item["commit"], item["path"]) if "repo" in item else item["urls"][0]
