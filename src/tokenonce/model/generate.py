"""Text from a run's published model: a causal one continues a prompt, and a masked one fills its gaps."""

from pathlib import Path
from typing import Any

import torch
import transformers

from tokenonce.config.errors import UserError
from tokenonce.config.objective import CAUSAL, MASKED, Objective, Targets
from tokenonce.data.tokenizers.special import template
from tokenonce.model.build import TYPES, auto_class, context_length
from tokenonce.model.device import choose_device, explaining_memory
from tokenonce.model.factory import describe

CANDIDATES = 5  # shown for each mask


@torch.no_grad()
def respond(folder: Path, prompt: str, max_tokens: int, temperature: float, seed: int) -> str:
    with explaining_memory("The model is loaded whole, in float32: use a machine with more."):
        model, tokenizer, objective = _load(folder)
        model.to(choose_device())
        torch.manual_seed(seed)
        if objective.targets is Targets.MASKED_TOKENS:
            return _fill(model, tokenizer, prompt)
        return _continue(model, tokenizer, prompt, max_tokens, temperature)


def _load(folder: Path) -> tuple[Any, Any, Objective]:
    options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(folder, **options)
        masked = config.model_type in TYPES[Targets.MASKED_TOKENS] and not getattr(config, "is_decoder", False)
        objective = MASKED if masked else CAUSAL
        model = auto_class(objective).from_pretrained(folder, dtype=torch.float32, use_safetensors=True, **options)
        return model, transformers.AutoTokenizer.from_pretrained(folder, **options), objective
    except Exception as error:  # each kind of damaged file has its own
        raise UserError(f"{folder} cannot be loaded ({describe(error)}). Remove it, and run snakemake again.") from None


def _continue(model: Any, tokenizer: Any, prompt: str, max_tokens: int, temperature: float) -> str:
    front, ids = _front(tokenizer), _plain(tokenizer, prompt)
    ids = front + ids or [tokenizer.eos_token_id]
    given, context, end = len(ids), context_length(model) or len(ids) + max_tokens, tokenizer.eos_token_id
    sampling = {"do_sample": True, "temperature": temperature, "top_k": 0} if temperature > 1e-4 else {}
    # What a pretrained model's own generation settings add would be a surprise here.
    model.generation_config = transformers.GenerationConfig(eos_token_id=end, pad_token_id=end, **sampling)
    while (left := given + max_tokens - len(ids)) and (len(ids) == given or ids[-1] != end):
        # Once the context is full, the model goes on from its later half.
        seen = torch.tensor([ids if len(ids) <= context else ids[-(context // 2 or 1) :]], device=model.device)
        count = min(left, context + 1 - seen.shape[1])
        made = model.generate(seen, attention_mask=torch.ones_like(seen), max_new_tokens=count)
        ids += made[0, seen.shape[1] :].tolist()
    # A token's text may depend on the one before it, so the new ones are not decoded on their own.
    before, whole = (tokenizer.decode(part, skip_special_tokens=True) for part in (ids[:given], ids))
    return prompt + whole[len(before) :]


def _fill(model: Any, tokenizer: Any, prompt: str) -> str:
    mask = tokenizer.mask_token
    if mask not in prompt:
        raise UserError(f'this is a masked model: it fills gaps, and cannot continue text. Try "Paris is a {mask}."')
    *parts, last = prompt.split(mask)
    ids = _front(tokenizer)
    for part in parts:
        ids += [*_plain(tokenizer, part.rstrip(" ")), tokenizer.mask_token_id]  # a word's token holds its space
    ids += [*_plain(tokenizer, last), tokenizer.eos_token_id]
    if len(ids) > (context := context_length(model) or len(ids)):
        raise UserError(f"the prompt has {len(ids):,} tokens, and the model takes {context:,}. Shorten it.")
    batch = torch.tensor([ids], device=model.device)
    best = model(batch).logits[batch == tokenizer.mask_token_id].softmax(1)[:, : len(tokenizer)].topk(CANDIDATES)
    filled = batch.masked_scatter(batch == tokenizer.mask_token_id, best.indices[:, 0].contiguous())
    lines = [tokenizer.decode(filled[0], skip_special_tokens=True)]
    for number, (shares, tokens) in enumerate(zip(best.values.tolist(), best.indices.tolist(), strict=True), 1):
        candidates = (f"{tokenizer.decode([token])!r} {share:.1%}" for share, token in zip(shares, tokens, strict=True))
        lines.append(f"{mask} {number}: {', '.join(candidates)}")
    return "\n".join(lines)


def _front(tokenizer: Any) -> list[int]:
    start, _ = template(tokenizer.backend_tokenizer)
    return [] if start is None else [start]


def _plain(tokenizer: Any, text: str) -> list[int]:
    """The ids that the text would have in a corpus."""
    return list(tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))
