"""What a token costs to train on, counted from a model's shapes alone, so that the meta device will do."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

from tokenonce.config.objective import Targets
from tokenonce.model.batches.rows import Layout
from tokenonce.model.scorer import Scorer

_EXPERT_COUNTS = ("num_experts", "moe_num_experts")
_CHOSEN_COUNTS = ("top_k", "num_experts_per_tok", "top_k_experts", "moe_top_k", "moe_topk")


def flops_per_token(scorer: Scorer, layout: Layout) -> float | None:
    """As in the PaLM paper: 6 for each weight that a token is multiplied by, and attention over the whole sequence.

    A frozen weight needs no gradient, and counts 4. It is None for a user's module, whose shapes do not say what it
    computes.
    """
    if scorer.own_code:
        return None
    model = scorer.model
    head = getattr(model.get_output_embeddings(), "weight", None)
    uses = {weight: share for weight, share in _uses(model, model.config) if weight is not head}
    scored = layout.mask_probability if layout.objective.targets is Targets.MASKED_TOKENS else 1
    uses |= {} if head is None else {head: scored}
    multiplied = sum((6 if weight.requires_grad else 4) * weight.numel() * share for weight, share in uses.items())
    return multiplied + 12 * _attended(model.config.get_text_config(), layout.length)


def _uses(
    module: nn.Module, config: Any, chosen: int | None = None, share: float = 1
) -> Iterator[tuple[Tensor, float]]:
    """Each weight that text is multiplied by, and how often for each token."""
    text = config.get_text_config()
    is_tower = isinstance(module, PreTrainedModel) and type(module.config) not in (type(config), type(text))
    if isinstance(module, nn.Embedding) or (is_tower and text is not config):  # as for images or sound
        return
    chosen = _count(module, _CHOSEN_COUNTS) or chosen or _count(text, _CHOSEN_COUNTS)
    experts = _count(module, _EXPERT_COUNTS)
    is_experts = type(module).__name__.endswith(("Experts", "ExpertGLU"))
    for weight in module.parameters(recurse=False):
        yield weight, share * (chosen / experts if chosen and experts and (is_experts or weight.ndim == 3) else 1)
    for name, child in module.named_children():
        if name == "albert_layer_groups":  # its layers share their weights
            yield from _uses(child, config, chosen, text.num_hidden_layers / text.num_hidden_groups)
        elif name == "experts" and chosen and isinstance(child, nn.ModuleList | nn.ModuleDict):
            yield from _uses(child, config, chosen, chosen / len(child))
        else:
            yield from _uses(child, config, chosen, share)


def _attended(config: Any, length: int) -> int:
    """Over all layers: the width of attention, times the tokens that one token may see."""
    kinds = _setting(config, "layer_types") or _setting(config, "layers_block_type")
    layers = _count(config, ("num_hidden_layers",)) or 0
    window = _count(config, ("sliding_window", "attention_chunk_size")) or length
    if not isinstance(kinds, list | tuple):
        kinds = ["sliding_attention"] * layers
    seen = sum(
        min(window, length) if "sliding" in kind or "chunked" in kind else length
        for kind in kinds
        if ("attention" in kind and "linear" not in kind) or "hybrid" in kind
    )
    heads = _count(config, ("num_attention_heads",))
    width = heads and (heads * (_count(config, ("qk_head_dim", "head_dim")) or 0) or _count(config, ("hidden_size",)))
    return seen * (width or 0)


def _count(holder: Any, names: tuple[str, ...]) -> int | None:
    return next((value for name in names if type(value := _setting(holder, name)) is int and value > 0), None)


def _setting(holder: Any, name: str) -> Any:
    try:
        return getattr(holder, name, None)
    except Exception:  # a config raises for a setting that differs between its layers, so the first one's stands in
        return getattr(holder.per_layer_config[0], name, None)
