import json

import numpy as np
import pytest
from huggingface_hub import constants, snapshot_download
from project import small_tokenizer_json
from safetensors.numpy import save
from web_server import closed_port

from tokenonce.config.errors import UserError
from tokenonce.config.tokenizer import Tokenizer
from tokenonce.plan.data.folders import local_files, pretrained, pretrained_tokenizer, tokenizer_from
from tokenonce.plan.steps import Subject
from tokenonce.store import stamps

RUN = Subject("run", "r")
WEIGHTS = save({"w": np.arange(1000, dtype=np.float32)})
TOKENIZER = {"tokenizer.json": small_tokenizer_json(), "tokenizer_config.json": '{"model_max_length": 1024}'}
MODEL = {"config.json": '{"model_type": "gpt2"}', "generation_config.json": "{}", "model.safetensors": WEIGHTS}
CLUTTER = {"README.md": "hi", "pytorch_model.bin": b"\x80" * 2000, "onnx/config.json": "{}", "vocab.json": "{}"}
SHARDED = {
    "config.json": "{}",
    "model.safetensors.index.json": json.dumps({"weight_map": {n: f"model-{n}-of-2.safetensors" for n in "12"}}),
    "model-1-of-2.safetensors": WEIGHTS,
    "model-2-of-2.safetensors": WEIGHTS,
}


@pytest.fixture(autouse=True)
def fine_clock(monkeypatch):
    monkeypatch.setattr(stamps, "CLOCK_TICK_SECONDS", 0.02)


def model(runner, name, **options):
    return runner.fetch(ask=lambda plan: pretrained(plan, RUN, name, None), **options)


def tokenizer(runner, **spec):
    return runner.fetch(ask=lambda plan: tokenizer_from(plan, RUN, Tokenizer(**spec)))


def write_all(runner, folder, files):
    for name, content in files.items():
        runner.write(f"{folder}/{name}", content)


def test_a_tokenizer_costs_its_own_files_and_is_the_same_from_anywhere(server, runner):
    server.publish("me/model", TOKENIZER | MODEL | CLUTTER, "model")
    write_all(runner, "by-hand", TOKENIZER)
    runner.write("renamed.json", TOKENIZER["tokenizer.json"])
    from_hub = tokenizer(runner, hub="me/model")
    assert sorted(server.fetched()) == ["config.json", "tokenizer.json", "tokenizer_config.json"]
    assert runner.ran == {"download": 1}
    for path in ("by-hand", "by-hand/tokenizer.json"):
        assert tokenizer(runner, path=path)["files"] == from_hub["files"]
    assert tokenizer(runner, path="renamed.json")["content"] == from_hub["content"]
    server.requests.clear()
    assert runner.fetch(ask=lambda plan: pretrained_tokenizer(plan, RUN, "me/model", None)) == from_hub
    assert not server.requests


@pytest.mark.parametrize("files", [MODEL, SHARDED], ids=["one file", "sharded"])
def test_a_model_is_the_same_folder_from_the_hub_or_from_disk(server, runner, files):
    server.publish("me/model", files | TOKENIZER | CLUTTER, "model")
    write_all(runner, "local", files | TOKENIZER | CLUTTER)
    record = model(runner, "me/model")
    assert model(runner, "local")["files"] == record["files"]
    assert sorted(path.name for path in runner.store.folder(record).iterdir()) == sorted(files)


def test_an_update_transfers_only_the_files_that_changed(server, runner, neighbour):
    server.publish("me/model", MODEL, "model")
    before = model(runner, "me/model")
    server.publish("me/model", MODEL | {"config.json": "{ }"}, "model")
    server.requests.clear()
    assert model(runner, "me/model") == model(neighbour, "me/model") == before and not server.requests
    assert model(runner, "me/model", force={"download"})["files"]["config.json"]["size"] == 3
    assert server.fetched() == ["config.json"]
    assert model(neighbour, "me/model") == before


def test_a_purged_model_comes_back_at_its_pin(server, runner):
    server.publish("me/model", MODEL, "model")
    before = model(runner, "me/model")
    server.publish("me/model", MODEL | {"config.json": "{ }"}, "model")
    runner.store.path(before["files"]["config.json"]).unlink()
    assert model(runner, "me/model")["files"] == before["files"] and runner.store.intact(before)


@pytest.mark.parametrize("how", ["online", "offline", "blocked"])
def test_the_official_clients_cache_saves_the_transfer(server, runner, monkeypatch, tmp_path, how):
    commit = server.publish("me/model", MODEL, "model")
    cache = tmp_path / "hub" / "models--me--model"
    for folder in ("blobs", "refs", f"snapshots/{commit}"):
        (cache / folder).mkdir(parents=True)
    (cache / "refs" / "main").write_text(commit)
    for entry in server.trees[f"/api/models/me/model/tree/{commit}"][1:]:
        blob = entry.get("lfs", entry)["oid"]
        (cache / "blobs" / blob).write_bytes(server.files[f"/me/model/resolve/{commit}/{entry['path']}"])
        (cache / "snapshots" / commit / entry["path"]).symlink_to(f"../../blobs/{blob}")
    found = snapshot_download("me/model", cache_dir=constants.HF_HUB_CACHE, local_files_only=True)
    assert found == str(cache / "snapshots" / commit)  # so the layout is the client's
    if how != "online":
        monkeypatch.setenv(*{"offline": ("HF_HUB_OFFLINE", "1"), "blocked": ("HF_ENDPOINT", closed_port())}[how])
    record = model(runner, "me/model")
    assert (runner.store.folder(record) / "model.safetensors").read_bytes() == WEIGHTS and not server.fetched()


def test_a_blocked_hub_says_which_files_to_put_where(server, runner, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", closed_port())
    with pytest.raises(UserError, match=r"(?s)me/model/resolve/main/tokenizer\.json.*`path: FOLDER` in place of `hub`"):
        tokenizer(runner, hub="me/model")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"config.json": "{}", "pytorch_model.bin": "x"},
            r"only pickled weights \(pytorch_model.bin\).*save_pretrained",
        ),
        ({"model.safetensors": WEIGHTS}, "no config.json"),
        ({"config.json": "{}"}, "has no weights"),
        (MODEL | {"model.safetensors": WEIGHTS[:-1]}, "model.safetensors is cut short"),
        ({name: SHARDED[name] for name in list(SHARDED)[:3]}, "not beside it: model-2-of-2"),
    ],
)
def test_models_that_cannot_be_used(server, runner, files, message):
    server.publish("me/model", files, "model")
    write_all(runner, "local", files)
    for name in ("me/model", "local"):
        with pytest.raises(UserError, match=message):
            model(runner, name)


@pytest.mark.parametrize("name", ["./gone", "/no/such", "a/b/c", "gone/", "tokenizer/gone"])
def test_a_path_that_does_not_exist_is_not_asked_of_the_hub(server, runner, name):
    with pytest.raises(UserError, match="run 'r': there is no folder"):
        model(runner, name)
    assert not server.requests


def test_local_files_are_copied_again_only_when_they_change(runner):
    def copy():
        record = runner.fetch(ask=lambda plan: local_files(plan, RUN, ["code/net.py", "weights.pt"]))
        return {path.name: path.read_text() for path in runner.store.folder(record).iterdir()}

    write_all(runner, ".", {"code/net.py": "one", "weights.pt": "w"})
    assert copy() == copy() == {"net.py": "one", "weights.pt": "w"} and not runner.items
    runner.write("code/net.py", "two")
    assert copy()["net.py"] == "two"


def test_gpt2_from_the_real_hub(runner, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    try:
        record = tokenizer(runner, hub="openai-community/gpt2")
    except UserError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip("the Hub cannot be reached")
    assert (record["vocab_size"], record["eos_id"]) == (50257, 50256)
