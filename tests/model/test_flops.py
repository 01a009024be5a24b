import pytest
import torch
from kernels_kit import LENGTH, TOKENIZER, batch, origin, scorer
from torch.utils.flop_counter import FlopCounterMode

from tokenonce.config.lora import Lora
from tokenonce.config.training import Execution
from tokenonce.model.batches.rows import Layout
from tokenonce.model.flops import flops_per_token
from tokenonce.model.layers import apply_execution
from tokenonce.model.lora import add_adapters
from tokenonce.stages.gate.outline import outline_of


def counted(model):
    return flops_per_token(model, Layout(TOKENIZER, model.objective, LENGTH, "packed", 0.5))


@pytest.mark.parametrize("kind", ["gpt2", "llama", "mixtral", "qwen3_moe", "llama with lora"])
def test_the_count_is_that_of_torchs_counter_for_a_real_step(store, kind):
    model = scorer(store, kind.split()[0])
    if "lora" in kind:  # the norms train, so that the gradient has to pass through the whole of the first layer
        add_adapters(model.model, Lora(rank=4, train_whole=("input_layernorm",)))
    apply_execution(model, Execution(attention="eager", experts="eager"), torch.device("cpu"))
    ids = batch(model)["ids"]
    with FlopCounterMode(display=False) as counter:
        model.logits(ids).sum().backward()
    assert counted(model) == pytest.approx(counter.get_total_flops() / ids.numel(), rel=0.03)


@pytest.mark.parametrize("kind", ["gemma4_unified", "gemma3", "deepseek_v3", "mamba", "albert"])
def test_full_sized_models_of_unusual_designs_are_counted_without_weights(store, kind):
    design = origin(kind) | {"config": {}, "objective": "masked" if kind == "albert" else "causal"}
    model = outline_of(store, design)
    weights = 6 * sum(weight.numel() for weight in model.parameters())
    least, most = {"deepseek_v3": (0.03, 0.07), "albert": (10, 13)}.get(kind, (0.7, 1.1))  # chosen and shared layers
    assert least * weights < counted(model) < most * weights
