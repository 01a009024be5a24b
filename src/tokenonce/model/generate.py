"""Text from a run's published model: a causal one continues a prompt or answers it, and a masked one fills its gaps."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from tokenonce.config.errors import UserError
from tokenonce.config.objective import CAUSAL, MASKED, Objective, Targets
from tokenonce.data.chat.conversation import Message
from tokenonce.data.chat.prompts import Prompts
from tokenonce.data.tokenizers.special import template
from tokenonce.model.build import TYPES, auto_class, context_length
from tokenonce.model.device import choose_device, explaining_memory
from tokenonce.model.factory import describe
from tokenonce.model.stops import end_ids, stops_of

CANDIDATES = 5  # shown for each mask
_NO_ROOM = "The model is loaded whole, in float32: use a machine with more."


class Answer(NamedTuple):
    text: str
    is_whole: bool  # whether the model ended it by itself


class Writer:
    def __init__(self, folder: Path, temperature: float, seed: int) -> None:
        self.folder = folder
        with explaining_memory(_NO_ROOM):
            self._model, self._tokenizer, self._objective = _load(folder)
            self._model.to(choose_device())
        self.chats = bool(stops_of(self._model))
        self._own_ends = end_ids(self._model) if self._objective is CAUSAL else []
        self._sampling = {"do_sample": True, "temperature": temperature, "top_k": 0} if temperature > 1e-4 else {}
        torch.manual_seed(seed)

    @torch.no_grad()
    def complete(self, prompt: str, max_tokens: int) -> str:
        with explaining_memory(_NO_ROOM):
            if self._objective.targets is Targets.MASKED_TOKENS:
                return _fill(self._model, self._tokenizer, prompt)
            self._stop_at([self._tokenizer.eos_token_id])
            return _continue(self._model, self._tokenizer, prompt, max_tokens)

    @torch.no_grad()
    def answer(self, messages: Sequence[Message], max_tokens: int) -> Answer:
        if self._objective.targets is Targets.MASKED_TOKENS:
            raise UserError("this is a masked model: it fills gaps, and cannot chat.")
        ids, ends = self._prompts.ids(messages), [self._tokenizer.eos_token_id, *self._own_ends]
        if len(ids) > (context := context_length(self._model) or len(ids) + max_tokens):
            raise UserError(f"the conversation has {len(ids):,} tokens, and the model takes {context:,}. Shorten it.")
        self._stop_at(ends)
        with explaining_memory(_NO_ROOM):
            made = _generated(self._model, ids, min(max_tokens, context + 1 - len(ids)))
        is_whole = made[-1] in ends
        return Answer(self._tokenizer.decode(made[: len(made) - is_whole], skip_special_tokens=True).strip(), is_whole)

    @cached_property
    def _prompts(self) -> Prompts:
        return Prompts(self.folder)

    def _stop_at(self, ends: list[int]) -> None:
        """What a pretrained model's other generation settings add would be a surprise here."""
        config = transformers.GenerationConfig(eos_token_id=ends, pad_token_id=ends[0], **self._sampling)
        self._model.generation_config = config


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


def _continue(model: Any, tokenizer: Any, prompt: str, max_tokens: int) -> str:
    front, ids = _front(tokenizer), _plain(tokenizer, prompt)
    ids = front + ids or [tokenizer.eos_token_id]
    given, context, end = len(ids), context_length(model) or len(ids) + max_tokens, tokenizer.eos_token_id
    while (left := given + max_tokens - len(ids)) and (len(ids) == given or ids[-1] != end):
        # Once the context is full, the model goes on from its later half.
        seen = ids if len(ids) <= context else ids[-(context // 2 or 1) :]
        ids += _generated(model, seen, min(left, context + 1 - len(seen)))
    # A token's text may depend on the one before it, so the new ones are not decoded on their own.
    before, whole = (tokenizer.decode(part, skip_special_tokens=True) for part in (ids[:given], ids))
    return prompt + whole[len(before) :]


def _generated(model: Any, ids: list[int], count: int) -> list[int]:
    seen = torch.tensor([ids], device=model.device)
    return model.generate(seen, attention_mask=torch.ones_like(seen), max_new_tokens=count)[0, len(ids) :].tolist()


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
