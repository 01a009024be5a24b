import importlib
import signal
import sys
from unittest import mock

import pytest
import torch
from inprocess import Lab, small_run

from tokenonce.config.errors import UserError
from tokenonce.store.usercode import forget_modules

LAYERS = """
from torch import nn

class Block(nn.Linear):
    def forward(self, x):
        return x + super().forward(x).tanh()
"""
MODEL = """
import torch
from torch import nn
from parts.layers import Block

class Mine(nn.Module):
    def __init__(self, size, width, flaw):
        super().__init__()
        self.tokens, self.places = nn.Embedding(size, width), nn.Embedding(32, width)
        self.blocks = nn.ModuleList([Block(width, width), Block(width, width)])
        self.head, self.scale, self.unused = nn.Linear(width, size), nn.Parameter(torch.tensor(0.1)), nn.Linear(1, 1)
        self.head.weight, self.flaw = self.tokens.weight, flaw

    def forward(self, ids):
        x = self.tokens(ids) + self.places(torch.arange(ids.shape[1]))
        for block in self.blocks:
            x = block(x.flip(1) if self.flaw == "peeks" else x) + x
        return self.head(x * self.scale)[:, -1] if self.flaw == "last" else self.head(x * self.scale)

def build(vocab_size, width=8, flaw="", notes=None):
    if notes:
        open(notes).close()
    return Mine(vocab_size, width, flaw)

def scripted(vocab_size):
    return torch.jit.trace(build(vocab_size), torch.zeros(1, 32, dtype=torch.long))

def flat(vocab_size):
    return nn.Sequential(nn.Embedding(vocab_size, 8), nn.Linear(8, vocab_size))
"""


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path, documents=12)
    for name, text in {"mine.py": MODEL, "parts/layers.py": LAYERS, "parts/__init__.py": "", "in/notes": "1"}.items():
        lab.write(name, text)
    return lab


def mine(function="build", files=(), **args):
    return {"factory": f"mine:{function}", "args": args, "files": list(files)}


def test_code_and_files_are_in_the_key_and_their_place_is_not(lab):
    run = small_run(mine(notes="in/notes", files=["in/notes"]), {"checkpoint_every": 2})
    assert lab.make(a=run)["train"] == 1
    lab.write("mine.py", MODEL)
    assert not lab.make()["train"]
    for name, text in {"in/notes": "2", "parts/layers.py": LAYERS.replace("tanh", "relu")}.items():
        before = lab.losses("a")
        lab.write(name, text)
        assert lab.make()["train"] == 1
    assert lab.losses("a") != before
    for folder, jobs in (("here", 1), ("there", 0)):
        path = str(lab.write(f"{folder}/notes", "3"))
        assert lab.make(a=small_run(mine(notes=path, files=[path])))["train"] == jobs


def test_the_saved_weights_load_into_the_saved_code_and_later_runs_go_on_from_them(lab):
    stages = {name: small_run({"run": "a"}, seed=seed) for seed, name in enumerate("bc")}
    checkpointed = small_run(mine(), {"activation_checkpointing": True}, steps=20)
    soup, untrained = {"model": {"average": ["b", "c"]}}, {"dataset": "main", "model": mine()}
    lab.make(untrained=untrained, a=checkpointed, **stages, soup=soup)
    assert lab.validation("soup")["loss"] < lab.validation("a")["loss"] < lab.validation("untrained")["loss"]
    assert lab.result("runs/a/model/factory.json")["factory"] == "mine:build"
    code = str(lab.model_folder("soup") / "factory")
    with mock.patch.object(sys, "path", [code, *sys.path]):
        saved = importlib.import_module("mine")
    forget_modules(code)
    (model := saved.build(400)).load_state_dict(lab.weights("soup"))
    torch.testing.assert_close(
        model.head.weight, (lab.weights("b")["head.weight"] + lab.weights("c")["head.weight"]) / 2
    )


def test_torchscript_resumes_to_the_same_weights(lab):
    lab.make(a=small_run(mine("scripted")))
    expected = lab.weights("a")
    job = lab.make(until="train", force=["train"])
    with mock.patch("tokenonce.stages.train.worker._listen", lambda: [signal.SIGUSR2]):
        for _ in range(2):
            with pytest.raises(SystemExit, match="75"):
                lab.run_job("train", job)
    lab.run_job("train", job)
    lab.make()
    assert lab.ran["publish"] and len(lab.log("a")) == 6
    torch.testing.assert_close(lab.weights("a"), expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (small_run(mine(notes="in/notes")), r"FileNotFoundError.*\(mine.py, line \d+\).*list there any file"),
        (small_run(mine(files=["gone.pt"])), "there is no file .*gone.pt"),
        (small_run({"factory": "yours:build"}), "neither .*yours.py nor installed"),
        (small_run(mine("bild")), "has no attribute 'bild'"),
        (small_run(mine(flaw="peeks")), "depend on later tokens"),
        (small_run(mine(flaw="last")), r"logits of the shape \[batch, length, vocabulary\]"),
        (small_run(mine(vocab_size=300)), "400 tokens, too many for the model's vocabulary of 300"),
        (small_run(mine(), sequence_length=33), "fails on a sequence of 33 ids.*too long"),
        (small_run(mine(), packing="isolated"), "cannot keep packed documents apart"),
        (small_run(mine(), {"sharding": "fsdp"}), "cannot divide the scalar scale"),
        (small_run(mine("flat"), {"activation_checkpointing": True}), "cannot do activation checkpointing.*ModuleList"),
        (small_run(mine("scripted"), {"activation_checkpointing": True}), "cannot do activation check.*TorchScript"),
        (small_run(mine("scripted"), {"sharding": "fsdp"}), "TorchScript model cannot be used with `sharding`"),
    ],
)
def test_a_broken_contract_is_refused_before_training(lab, run, message):
    with pytest.raises(UserError, match=message):
        lab.make(until="train", a=run)
