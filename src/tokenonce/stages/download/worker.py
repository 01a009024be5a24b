"""The `download` job: files, listings of the Hub and of buckets, the folders of models, and tasks' definitions."""

from functools import cache

from tokenonce.data.chat.stored import store_with_template
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.download.folders import from_disk
from tokenonce.stages.download.items import Item


def open_worker(job: Job) -> Worker:
    @cache
    def remote() -> Worker:
        from tokenonce.stages.download.remote import open_remote_worker  # a local folder is spared these imports

        return open_remote_worker(job)

    def download(item: Item) -> None:
        if item["do"] == "definition":
            from tokenonce.stages.download.harness import define

            return define(job, item)
        if item["do"] == "chat template":
            return store_with_template(job.store, item["key"], item["tokenizer"], item["template"])
        return from_disk(job, item) if item["do"] == "local folder" else remote()(item)

    return download
