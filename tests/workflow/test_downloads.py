"""Whole runs against a stand-in for the Hub, and against servers that fail."""

import json
import os
import signal
import time

import pytest
from project import CHECKOUT, prose, reference_ids, small_tokenizer_json
from web_server import Server, closed_port

from tokenonce.data.pieces import zstd


@pytest.fixture
def hub(project, tmp_path):
    with Server() as server, Server() as server.cdn:
        project.env = {name: value for name, value in project.env.items() if not name.lower().endswith("_proxy")}
        project.env |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0"}
        project.env |= {"HF_HUB_CACHE": str(tmp_path / "hf" / "hub"), "TOKENONCE_RETRY_SECONDS": "0.01"}
        yield server


def records(texts):
    return "".join(json.dumps({"text": text, "meta": {"pile_set_name": "ArXiv"}}) + "\n" for text in texts).encode()


def written_files(project):
    return [path for path in project.folder.rglob("*") if path.is_file() and path.name != "mine.yaml"]


def test_the_pile_example_through_a_bad_network(project, hub):
    texts = prose(200)
    files = {f"train/{n:02}.jsonl.zst": zstd.compress(records(texts[n * 20 : n * 20 + 20])) for n in range(10)}
    commit = hub.publish("monology/pile-uncopyrighted", {**files, "val.jsonl.zst": b"", "README.md": "hi"})
    hub.publish("openai-community/gpt2", {"tokenizer.json": small_tokenizer_json()}, "model")
    first = f"/datasets/monology/pile-uncopyrighted/resolve/{commit}/train/00.jsonl.zst"
    hub.faults[first].append({"status": 429, "headers": {"RateLimit": '"resolvers";r=0;t=1'}})
    hub.cdn.faults[first].extend([{"cut": 500}, {"status": 503}, {"cut": 500}])
    hub.token = project.env["HF_TOKEN"] = "hf_SECRET"
    example = (CHECKOUT / "config/examples/pile.yaml").read_text()
    project.configure(example.replace("limit: 2GB", f"limit: {len(''.join(texts[:30]).encode())}"))

    outcome = project.snakemake("prepare")
    assert sorted(project.documents("pile")) == sorted(reference_ids(texts[:30]))
    assert set(hub.fetched()) == {"00.jsonl.zst", "01.jsonl.zst", "tokenizer.json"}
    assert not list(project.folder.glob("store/objects/*/*.zst"))
    assert "SECRET" not in outcome.output
    assert not [path for path in written_files(project) if b"SECRET" in path.read_bytes()]

    hub.requests.clear()
    assert not project.snakemake("prepare").jobs and not hub.requests


def test_a_killed_run_resumes_in_mid_file(project, hub):
    hub.cdn = None
    config, data = project.small_corpus(), records(prose(200))
    config["sources"]["docs"] = {"url": hub.add("/a.jsonl", data, {"stall": 50_000}) + "?X-Amz-Signature=SECRET"}
    project.configure(config)
    with project.start(project.snakemake_command("prepare")) as process:
        while [path.stat().st_size for path in project.folder.glob("store/partial/*/*")] != [50_000]:
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)

    outcome = project.snakemake("prepare", "--nolock")
    assert sorted(project.documents()) == sorted(reference_ids(prose(200)))
    assert hub.sent == len(data) + 1
    job_files = set(project.folder.glob(".tokenonce/jobs/*/download/*.json"))  # a job must be told the URL
    assert "SECRET" not in outcome.output
    assert not [path for path in written_files(project) if path not in job_files and b"SECRET" in path.read_bytes()]


def test_a_blocked_hub_is_explained_on_the_terminal(project, hub):
    config = project.small_corpus(20)
    project.env["HF_ENDPOINT"] = closed_port()
    project.configure({**config, "tokenizers": {"small": {"hub": "me/model"}}})
    last_words = project.snakemake("prepare", ok=False).output[-1500:]
    assert "tokenizer 'small': cannot download: no connection to 127.0.0.1" in last_words
    assert "/me/model/resolve/main/tokenizer.json" in last_words and "`path: FOLDER`" in last_words
