"""The items of a `download` job that need the network."""

from functools import partial

from tokenonce.config.errors import UserError
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.download.buckets import list_bucket
from tokenonce.stages.download.card import read_subsets
from tokenonce.stages.download.files import fetch_file
from tokenonce.stages.download.hub import Repo, hub_file, list_files
from tokenonce.stages.download.hub_folders import from_hub
from tokenonce.stages.download.items import HubFileItem, ListingItem, RemoteItem, UrlItem
from tokenonce.stages.download.names import card_key, listing_key
from tokenonce.stages.download.raw import by_hand, pin
from tokenonce.stages.download.splits import CARD_FILES
from tokenonce.stages.download.tally import Tally
from tokenonce.stages.download.web import Unreachable, Web
from tokenonce.store.records import HubFile

_THEN = "Put them in a folder of your choice, and write `path: FOLDER` in place of `url`, `url_list` or `hub`."


def open_remote_worker(job: Job) -> Worker:
    # The items share connections, and the knowledge of which hosts answer.
    return partial(_download, job, Web(job.say))


def _download(job: Job, web: Web, item: RemoteItem) -> None:
    web.tally = Tally(job.progress)
    if item["do"] == "hub folder":
        from_hub(job, web, item)
    elif item["do"] == "listing":
        _list(job, web, item)
    elif item["do"] == "bucket":
        list_bucket(job, web, item)
    elif item["do"] == "card":
        _read_card(job, web, Repo("dataset", item["repo"]), item["commit"], item["files"])
    else:
        try:
            fetch_file(job, web, item)
        except Unreachable as cause:
            lacking = job.items[job.items.index(item) :]
            raise by_hand(cause, [_address(other) for other in lacking if "name" in other], _THEN) from None


def _list(job: Job, web: Web, item: ListingItem) -> None:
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
        job.ledger.note(f"by split:{item['key']}", True)
        pin(job, item["key"], f"{repo.name}@{item['revision']}", listing.commit)
    if item.get("with_card"):
        card = {name: listing.files[name] for name in CARD_FILES if name in listing.files}
        _read_card(job, web, repo, listing.commit, card)


def _read_card(job: Job, web: Web, repo: Repo, commit: str, files: dict[str, HubFile]) -> None:
    if not files or job.may_skip("card", card_key(files)):
        return
    web.tally.whole = sum(facts["size"] for facts in files.values())
    try:
        records = {name: hub_file(job, web, repo, commit, name, files[name]) for name in CARD_FILES if name in files}
    except Unreachable as cause:
        raise UserError(
            f"cannot download the card of {repo.name}, which says what its subsets and splits are: {cause}. Run "
            "`snakemake --until download` on a host with internet access, or use `files` in place of `subset` "
            "and `split`."
        ) from None
    paths = {name: job.store.path(record["files"]["raw"]) for name, record in records.items()}
    texts = {name: path.read_text("utf-8-sig", "replace") for name, path in paths.items()}
    job.store.commit("card", card_key(files), {}, subsets=read_subsets(repo.name, texts))


def _address(item: UrlItem | HubFileItem) -> str:
    return (
        Repo("dataset", item["repo"]).url(item["commit"], item["path"]) if item["do"] == "hub file" else item["urls"][0]
    )
