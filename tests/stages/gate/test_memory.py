"""What the gate expects of memory: beside the tensors of real runs, and for models too large to run."""

import itertools
import json

import pytest
import torch
from inprocess import Lab, masked_run, small_run

from tokenonce.config.errors import UserError

SEVEN_B = {"type": "llama", "config": {"vocab_size": 32_000}}
WIDE = {"vocab_size": 4000, "num_hidden_layers": 2, "hidden_size": 256, "num_attention_heads": 4}
LONG = {"vocab_size": 1000, "num_hidden_layers": 4, "hidden_size": 64, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"), documents=400)
    lab.config["datasets"]["main"]["validation"] = lab.config["datasets"]["masked"]["validation"] = 0
    return lab


def most_tensor_bytes(action):
    with torch.profiler.profile(profile_memory=True) as profile:
        action()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(itertools.accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


def sized(kind, shape):
    heads, width = shape["num_attention_heads"], shape["hidden_size"]
    own = {"gpt2": {}, "roberta": {"intermediate_size": 4 * width}}
    others = {"intermediate_size": 3 * width, "num_key_value_heads": heads // 2}
    return {"type": kind, "config": shape | own.get(kind, others)}


@pytest.mark.parametrize(
    ("kind", "shape", "length", "train", "execution"),
    [
        *((kind, WIDE, 32, {}, {}) for kind in ("llama", "gpt2", "roberta")),
        *((kind, LONG, 256, {}, {}) for kind in ("llama", "gpt2", "roberta")),
        ("mixtral", LONG, 128, {}, {}),
        ("llama", LONG, 256, {"seed": 1}, {"activation_checkpointing": 2, "micro_batch_size": 2}),
        ("llama", LONG, 256, {"packing": "isolated"}, {}),
        ("llama", WIDE, 32, {"optimizer": "muon"}, {"micro_batch_size": 3}),
        ("qwen3", LONG, 128, {"precision": "bf16"}, {"attention": "eager"}),
    ],
)
def test_the_estimate_is_within_15_percent_of_a_real_run(lab, kind, shape, length, train, execution):
    settings = {"execution": execution, "steps": 2, "sequence_length": length, **train}
    job = lab.make(until="train", a=(masked_run if kind == "roberta" else small_run)(sized(kind, shape), **settings))
    estimate = json.loads(lab.tokenonce("estimate", "--json", "--configfile", "mine.yaml").output)["runs"]["a"]
    real = most_tensor_bytes(lambda: lab.run_job("train", job))
    assert estimate["memory_per_gpu"] == pytest.approx(real, rel=0.15)


def test_the_estimate_counts_frozen_weights_as_they_are_held(lab, monkeypatch):
    for module in ("lazy", "parts"):  # or a block that is being loaded would outweigh so small a model
        monkeypatch.setattr(f"tokenonce.model.{module}.BLOCK_ELEMENTS", 1 << 16)
    base = {"dataset": "main", "model": sized("llama", WIDE | {"num_hidden_layers": 6, "vocab_size": 1000})}
    tuned = small_run({"run": "base", "lora": {"rank": 4}}, steps=2, precision="bf16")
    job = lab.make(until="train", base=base, a=tuned)
    estimate = json.loads(lab.tokenonce("estimate", "--json", "--configfile", "mine.yaml").output)["runs"]
    assert estimate["a"]["parameters"] == estimate["base"]["parameters"]
    real = most_tensor_bytes(lambda: lab.run_job("train", job))
    assert estimate["a"]["memory_per_gpu"] == pytest.approx(real, rel=0.15)


def on_h100s(execution=None, model=SEVEN_B, **resources):
    run = small_run(model, execution, sequence_length=2048, batch_size=32, steps=1)
    return {**run, "resources": {"model": "h100-80gb", "gpus_per_node": 8, **resources}}


def test_a_7b_llama_on_8_h100s_is_refused_unsharded_and_passes_with_fsdp(lab):
    with pytest.raises(UserError, match=r"not fit in the 85.9 GB of each h100-80gb: 135 GB .*with `sharding: fsdp`"):
        lab.make(until="train", big=on_h100s())
    assert lab.make(until="train", big=on_h100s({"sharding": "fsdp"}))
    assert "take 13.5 GB on each GPU, and " in lab.notices[-1]
    assert lab.notices[-1].endswith("with a micro-batch of 4.")


@pytest.mark.parametrize(
    ("execution", "memory", "cure", "cured"),
    [
        ({"micro_batch_size": 32}, "80MB", "`micro_batch_size: 2`", {"micro_batch_size": 2}),
        ({}, "25MB", "`activation_checkpointing: true` under", {"activation_checkpointing": True}),
    ],
)
def test_the_cure_that_a_refusal_names_passes(lab, execution, memory, cure, cured):
    def run(execution):
        resources = {"memory_per_gpu": memory}
        model = sized("llama", LONG | {"num_hidden_layers": 8})
        return {**small_run(model, execution, sequence_length=512, batch_size=32), "resources": resources}

    with pytest.raises(UserError, match=f"It fits with {cure}"):
        lab.make(until="train", a=run(execution))
    assert lab.make(until="train", a=run(cured))


def test_a_gpu_without_bf16_is_known_before_it_is_taken(lab):
    with pytest.raises(UserError, match="the v100-32gb has no bf16"):
        lab.make(until="train", a={**small_run(precision="bf16"), "resources": {"model": "V100 32GB"}})


@pytest.mark.parametrize(("limit", "warned"), [({}, True), ({"max_repeats": 5000}, False)])
def test_thousands_of_epochs_get_a_warning_unless_they_are_meant(lab, limit, warned):
    lab.notices.clear()
    assert lab.make(until="train", a=small_run(epochs=2000, **limit))
    assert any("passes over the source 'docs' 2,000 times" in notice for notice in lab.notices) == warned
