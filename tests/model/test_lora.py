"""Adapters in models of several designs, against peft's own loading of what is saved."""

import json

import peft
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels_kit import CPU, batch, origin, outcome, scorer

from tokenonce.config.errors import UserError
from tokenonce.config.lora import Lora
from tokenonce.config.training import Execution
from tokenonce.model import lazy, parallel
from tokenonce.model.build import auto_class, configure, skeleton
from tokenonce.model.lora import check_names, choose
from tokenonce.model.origin import ADAPTER, objective_in
from tokenonce.model.parallel import place
from tokenonce.model.ranks import Ranks
from tokenonce.model.save import keep_adapted, keep_weights

ALONE = Ranks(0, 1, CPU)
SHARED_EXPERT = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8}
SHARED_EXPERT |= {"shared_expert_intermediate_size": 8}


def stored(store, kind, lora, **config):
    base = scorer(store, kind, **config)
    weights = keep_weights(store, base, dict(base.model.state_dict()), ALONE)
    return {"objective": base.objective.name, "config": {}, "weights": weights, "lora": Lora(**lora).content()}


def placed(store, start, dtype=torch.float32, seed=0):
    return place(store, start, Execution(), ALONE, dtype, seed).scorer


def trained(model):
    return {name: weight.data for name, weight in model.state_dict(keep_vars=True).items() if weight.requires_grad}


def disturb(model):
    torch.manual_seed(1)
    for weight in trained(model).values():
        weight += 0.1 * torch.randn_like(weight)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(
    ("kind", "lora", "config"),
    [
        ("llama", {"alpha": 5}, {}),
        ("llama", {"targets": ("layers.1.mlp.up_proj", "q_proj"), "train_whole": ("norm", "layers.0.mlp")}, {}),
        ("llama", {"train_whole": ("embed_tokens",)}, {"tie_word_embeddings": True}),
        ("gpt2", {"targets": ("c_attn", "mlp.c_proj")}, {}),
        ("roberta", {"targets": ("query", "dense"), "train_whole": ("lm_head",)}, {}),
        ("mixtral", {}, {}),
        ("qwen2_moe", {}, SHARED_EXPERT),
    ],
)
def test_the_merged_model_and_pefts_load_of_the_adapter_give_the_trained_logits(
    store, tmp_path, monkeypatch, kind, lora, config
):
    monkeypatch.setattr(lazy, "BLOCK_ELEMENTS", 300)
    start, ids = stored(store, kind, {"rank": 3, **lora}, **config), torch.arange(4, 20)[None]
    model, load = placed(store, start), auto_class(objective_in(start)).from_pretrained
    base = load(store.folder({"files": start["weights"]}))
    torch.testing.assert_close(model.logits(ids), before := base(ids).logits)
    assert model.from_hidden

    disturb(model.model)
    files, peft_config = keep_adapted(store, start, trained(model.model), [])
    (tmp_path / "adapter_config.json").write_text(json.dumps(peft_config))
    (tmp_path / "adapter_model.safetensors").symlink_to(store.path(files[ADAPTER]))
    expected = model.logits(ids)
    assert (expected - before).abs().max() > 0.1
    for opened in (load(store.path(files["config.json"]).parent), peft.PeftModel.from_pretrained(base, tmp_path)):
        torch.testing.assert_close(opened(input_ids=ids).logits, expected, atol=1e-4, rtol=0)


def test_first_weights_go_by_the_seed_and_not_by_the_other_targets(store):
    every, one = (stored(store, "llama", lora) for lora in ({}, {"targets": ("v_proj",)}))
    first, fewer, other = (trained(placed(store, *how).model) for how in ([every], [one], [one, torch.float32, 1]))
    downs = [name for name in fewer if "lora_A" in name]
    assert all(first[name].equal(fewer[name]) and not other[name].equal(fewer[name]) for name in downs)
    assert not first[downs[0]].equal(first[downs[1]])
    assert first[downs[0]].abs().max() == pytest.approx(32**-0.5, rel=0.05)


@pytest.mark.parametrize("tied", [False, True])
def test_holding_frozen_weights_in_16_bits_changes_no_bit_of_a_step(store, monkeypatch, tied):
    start = stored(store, "llama", {}, tie_word_embeddings=tied)
    lowered = placed(store, start, torch.bfloat16)
    monkeypatch.setattr(parallel, "lowerable", lambda model: set())
    plain = placed(store, start, torch.bfloat16)
    outcomes = []
    for model in (lowered, plain):
        disturb(model.model)
        outcomes.append(outcome(model, batch(model), torch.bfloat16))
    torch.testing.assert_close(*outcomes, atol=0, rtol=0)
    in_16_bits = [name for name, weight in lowered.named_parameters() if weight.dtype == torch.bfloat16]
    assert len(in_16_bits) == 2 * 7 + (not tied)


@pytest.mark.parametrize(
    ("lora", "words"),
    [
        ({"targets": ("q_proj", "vproj")}, "no layer 'vproj'. Its linear layers are q_proj, k_proj, v_proj, o_proj\\."),
        ({"targets": ("proj",)}, "no layer 'proj'"),
        ({"targets": ("lm_head",)}, "'lm_head' cannot take an adapter, though `train_whole`"),
        ({"targets": ("gate",)}, "'gate' cannot take an adapter"),
        ({"train_whole": ("embeddings",)}, "no module 'embeddings'. It has model, embed_tokens, layers, self_attn"),
        ({"train_whole": ("model",)}, "no linear layer is left"),
    ],
)
def test_a_wrong_name_is_refused_with_those_that_there_are(store, lora, words):
    design = origin("mixtral")
    with pytest.raises(UserError, match=words):
        check_names(skeleton(configure(store, design), objective_in(design)), Lora(**lora))


with torch.device("meta"):
    TIED = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2))
ENDS = st.lists(st.sampled_from(["c_attn", "c_proj", "mlp.c_proj", "mlp", "h.0", "wte", "lm_head", "ln_1"]), max_size=3)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(ENDS, ENDS)
def test_no_weight_is_both_adapted_and_trained_and_a_tied_one_is_saved_under_each_name(targets, whole):
    choice = choose(TIED, Lora(targets=tuple(set(targets) - set(whole)), train_whole=tuple(whole)))
    in_full = {weight for name in choice.whole for weight in TIED.get_submodule(name).parameters()}
    assert in_full.isdisjoint(TIED.get_submodule(name).weight for name in choice.adapted)
    for name, weight in TIED.named_parameters(remove_duplicate=False):
        assert sum(name.startswith(f"{module}.") for module in choice.whole) == (weight in in_full)
        assert weight in in_full or not any(f".{end}." in f".{name}" for end in whole)
