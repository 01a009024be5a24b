"""Runs with LoRA, from the config to the results."""

import json
import os
import shutil
import sys

import peft
import pytest
import safetensors.torch
import torch
import transformers
from inprocess import TINY, Lab
from steps_kit import figures, weights, wsd

from tokenonce.config.errors import UserError
from tokenonce.plan.results import metrics_path

LORA = {"rank": 2, "dropout": 0.1, "targets": ["q_proj", "down_proj"]}
IDS = torch.arange(4, 20)[None]


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path / "lab", documents=12)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**TINY, vocab_size=400, tie_word_embeddings=True)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(lab.folder / "base")
    return lab


def tuned(steps=4, model=None, **settings):
    return wsd(steps, **settings) | {"model": model or {"pretrained": "base", "lora": LORA}}


def adapter(lab, path):
    return (lab.folder / "results/runs" / path / "adapter/adapter_model.safetensors").read_bytes()


def assert_opens_on_the_base_that_it_names(lab, path):
    with lab.inside():
        adapted = peft.AutoPeftModelForCausalLM.from_pretrained(f"results/runs/{path}/adapter", dtype=torch.float32)
        merged = transformers.AutoModelForCausalLM.from_pretrained(f"results/runs/{path}/model")
    torch.testing.assert_close(adapted(IDS).logits, merged(IDS).logits)
    with adapted.disable_adapter():
        assert not torch.allclose(adapted(IDS).logits, merged(IDS).logits, atol=1e-4)


def test_runs_start_from_the_merged_weights_and_each_adapter_opens_on_its_base(lab):
    runs = {"a": tuned() | {"snapshots": {"at": [2]}}, "full": tuned(1, {"run": "a"}, seed=1)}
    lab.make(**runs, again=tuned(2, {"run": "a", "step": 2, "lora": {"rank": 4}}, seed=2, optimizer="muon"))
    for path in ("a", "a/steps/2", "again"):
        assert_opens_on_the_base_that_it_names(lab, path)
    base = safetensors.torch.load_file(lab.folder / "base/model.safetensors")
    changed = {name.split(".")[-2] for name, tensor in lab.weights("a").items() if not tensor.equal(base[name].float())}
    assert changed == set(LORA["targets"])
    assert not any(tensor.equal(lab.weights("a")[name]) for name, tensor in lab.weights("full").items())
    assert not (lab.folder / "results/runs/full/adapter").exists()
    assert (
        f"of {sum(map(torch.numel, base.values())):,} parameters" in (lab.model_folder("a") / "README.md").read_text()
    )

    assert any(f"and LoRA trains {2 * 2 * (32 + 32 + 64 + 32)};" in notice for notice in lab.notices)

    respelt = LORA | {"alpha": 4, "targets": LORA["targets"][::-1]}
    assert not lab.make(a=runs["a"] | {"model": {"pretrained": "base", "lora": respelt}})["train"]


def test_a_killed_a_shared_and_a_continued_run_end_like_an_unbroken_one(lab, taken, tmp_path):
    other = Lab(shutil.copytree(lab.folder, tmp_path / "other"), documents=12)
    other.make(a=tuned(10))
    taken.clear()
    taken.kill_at = 3
    with pytest.raises(KeyboardInterrupt):
        lab.make(a=tuned(10, execution={"checkpoint_every": 3}))
    held = safetensors.torch.load_file(next(lab.checkpoints()[-1].glob("*.safetensors")))
    assert held and all("lora_" in name for name in held)

    rest = {"model": {"run": "a", "step": 6}, "train": {"continue": True}}
    lab.make(a=tuned(10), short=tuned(5), rest=rest)
    assert sorted(taken) == sorted([*range(1, 11), 5, *range(7, 11)])
    assert figures(lab, "a") == figures(other, "a")
    for run in ("a", "rest"):
        assert (weights(lab, run), adapter(lab, run)) == (weights(other, "a"), adapter(other, "a"))
    assert_opens_on_the_base_that_it_names(lab, "rest")


def test_the_adapter_is_a_result_of_its_own_and_is_restored_and_spared_as_the_model_is(lab):
    mean = {"average": ["x", "y"], "lora": LORA}
    parents = {name: {"model": {"pretrained": "base"}, "dataset": "main"} for name in "xy"}
    lab.config["runs"] = {**parents, "a": tuned(2, mean) | {"snapshots": {"at": [1]}}}
    lab.plan()
    assert not lab.settle("runs/a/adapter")["evaluate"]
    lab.settle(metrics_path("a"))
    before = adapter(lab, "a")
    shutil.rmtree(lab.folder / "store")
    assert not lab.settle(metrics_path("a"))["train"]
    for path in (lab.folder / "store").rglob("*"):
        os.utime(path, (0, 0))  # `gc` spares what is new
    lab.tokenonce("gc", "--delete", "--configfile", "mine.yaml")
    shutil.rmtree(lab.folder / "results/runs/a/adapter")
    assert set(lab.settle("runs/a/adapter")) == {"publish"}
    assert adapter(lab, "a") == before

    shutil.rmtree(lab.folder / "store")
    lab.make(**parents, a=tuned(2, mean, seed=1))
    assert (lab.folder / "results/runs/a/adapter.old-1/adapter_model.safetensors").read_bytes() == before


def test_the_gate_refuses_a_wrong_target_and_the_planner_a_missing_peft(lab, monkeypatch):
    with pytest.raises(UserError, match=r"no layer 'c_attn'. Its linear layers are q_proj, k_proj"):
        lab.make(until="train", a=tuned(model={"pretrained": "base", "lora": {"targets": "c_attn"}}))
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(UserError, match=r"run 'a': `model.lora` needs peft.*\[lora\]"):
        lab.make(until="gate", a=tuned())


CONTINUED = {"train": {"continue": True, "steps": 1}}


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (tuned(model={"type": "llama", "lora": LORA}), "adapts a trained model"),
        ({"model": {"pretrained": "base", "lora": LORA}}, "goes with `train`"),
        (tuned(model={"run": "own", "lora": LORA}), "needs a transformers model"),
        (CONTINUED | {"model": {"run": "adapted", "lora": {"rank": 3}}}, "differs from that of 'adapted'"),
        (CONTINUED | {"model": {"run": "full", "lora": LORA}}, "differs from that of 'full'"),
        (tuned(model={"pretrained": "base", "lora": {"dropout": 1}}), "below 1"),
        (tuned(model={"pretrained": "base", "lora": {"rank": 0}}), "lora.rank"),
        (wsd(2) | {"save_precision": "pretrained"}, "began as no `pretrained` one"),
    ],
)
def test_what_has_no_meaning_is_refused(lab, run, words):
    others = {"own": tuned(model={"factory": "own:model"}), "adapted": tuned(), "full": wsd(2)}
    lab.config["runs"] = others | {"a": run}
    with pytest.raises(UserError, match=words):
        lab.plan()


def test_another_save_precision_only_publishes_the_model_again(lab):
    lab.make(a=tuned(2))
    exact = lab.weights("a")
    for asked, dtype in (("pretrained", torch.bfloat16), ("fp16", torch.float16), (None, torch.float32)):
        assert set(lab.make(a=tuned(2) | {"save_precision": asked})) == {"publish"}
        torch.testing.assert_close(lab.weights("a"), {name: exact[name].to(dtype) for name in exact}, atol=0, rtol=0)
        assert transformers.AutoModelForCausalLM.from_pretrained(lab.model_folder("a")).dtype == dtype
    assert not list(lab.folder.glob("results/runs/a/*.old-*"))

    lab.make(a=tuned(2) | {"save_precision": "bf16"})
    shutil.rmtree(lab.folder / "store")
    assert lab.make()["train"] == 1  # rounded weights are no copy to restore from
    shutil.rmtree(lab.folder / "store")
    lab.make(a=tuned(1))
    assert (lab.folder / "results/runs/a/model.old-1").exists()


def test_rounding_keeps_what_the_pretrained_model_has_in_fp32_and_describes_several_files(lab, monkeypatch):
    base = safetensors.torch.load_file(path := lab.folder / "base/model.safetensors")
    safetensors.torch.save_file(base | {"model.norm.weight": torch.full([32], 1e5)}, path, {"format": "pt"})
    monkeypatch.setattr("tokenonce.model.save.FILE_BYTES", 60_000)
    lab.make(a=tuned(1) | {"save_precision": "pretrained"})
    files = list(map(safetensors.torch.load_file, lab.model_folder("a").glob("*.safetensors")))
    saved = {name: tensor for file in files for name, tensor in file.items()}
    assert len(files) > 1 and saved.keys() == base.keys()
    assert [name for name, tensor in saved.items() if tensor.dtype != torch.bfloat16] == ["model.norm.weight"]
    index = json.loads((lab.model_folder("a") / "model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == sum(tensor.nbytes for tensor in saved.values())
    with pytest.raises(UserError, match="too large for fp16"):
        lab.make(a=tuned(1) | {"save_precision": "fp16"})
