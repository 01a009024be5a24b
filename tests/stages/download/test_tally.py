import hashlib
import random

import numpy as np
from safetensors.numpy import save

from tokenonce.job.stages import STAGES
from tokenonce.stages.download.names import raw_key
from tokenonce.stages.download.partial import Partial

DATA = random.Random(0).randbytes(300_000)
SHA256 = hashlib.sha256(DATA).hexdigest()
KEY = raw_key({"sha256": SHA256})


def download(job, counted, item):
    """The item's reports, as (done, total, resumed_at)."""
    job.items = [{"key": KEY, **item}]
    STAGES["download"].load()(job)(job.items[0])
    return [(report["done"], report["total"], report["resumed_at"]) for report in counted["download"][-1][1]]


def file_at(url):
    return {"do": "url", "name": "a", "whole": KEY, "moving": False, "urls": [url], "sha256": SHA256}


def test_a_file_that_is_cut_twice_is_counted_once(server, job, counted):
    reports = download(job, counted, file_at(server.add("/a", DATA, *[{"cut": 90_000}] * 2)))
    assert reports == sorted(reports) and len(reports) > 3
    assert (reports[0], reports[-1]) == ((0, len(DATA), 0), (len(DATA), len(DATA), 0))


def test_what_an_earlier_job_fetched_counts_as_resumed(server, job, counted):
    begun = Partial(job.store, KEY)
    begun.start_over(SHA256[:16])
    begun.path.write_bytes(DATA[:1000])
    reports = download(job, counted, file_at(server.add("/a", DATA)))
    assert (reports[0], reports[-1]) == ((1000, len(DATA), 1000), (len(DATA), len(DATA), 1000))


def test_the_count_starts_again_with_a_server_that_cannot_resume(server, job, counted):
    server.ranges = False
    reports = download(job, counted, file_at(server.add("/a", DATA, {"cut": 90_000})))
    assert reports.count((0, len(DATA), 0)) == 2 and reports[-1] == (len(DATA), len(DATA), 0)


def test_the_files_of_a_model_count_as_one_whole(server, job, counted):
    files = {"config.json": b"{}", "model.safetensors": save({"w": np.arange(1000, dtype=np.float32)})}
    server.publish("me/model", files | {"README.md": b"not fetched"}, "model")
    item = {"do": "hub folder", "recipe": {"make": "model"}, "repo": "me/model", "revision": "main", "pinned": None}
    whole, reports = sum(map(len, files.values())), download(job, counted, item)
    assert reports == sorted(reports) and {total for _, total, _ in reports} == {whole}
    assert reports[-1] == (whole, whole, 0)
    assert download(job, counted, item)[-1] == (whole, whole, whole)  # the store has them now
