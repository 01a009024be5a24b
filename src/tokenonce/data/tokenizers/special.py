"""Which token ends a document, which starts it, and which pads or masks."""

from tokenizers import Tokenizer

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError, some, suggest

ROLES = ("eos_token", "bos_token", "pad_token", "mask_token", "unk_token", "cls_token", "sep_token")
# The files of BERT, RoBERTa and their kin name no tokens: transformers knows them by the model's type.
_CUSTOMARY = {
    "pad_token": ("<pad>", "[PAD]", "<|pad|>", "<|padding|>"),
    "mask_token": ("<mask>", "[MASK]"),
    "unk_token": ("<unk>", "[UNK]"),
    "cls_token": ("[CLS]",),
    "sep_token": ("[SEP]",),
}
_TEXT = 2**32 - 1  # stands for a document's ids


def template(tokenizer: Tokenizer) -> tuple[int | None, int | None]:
    """The ids that the tokenizer's own template puts before and after a text."""
    text = tokenizer.encode("", add_special_tokens=False)
    text.pad(1, pad_id=_TEXT)
    ids = tokenizer.post_process(text).ids
    before, after = ids[: ids.index(_TEXT)], ids[ids.index(_TEXT) + 1 :]
    if len(before) > 1:
        raise UserError(
            f"its template puts {len(before)} tokens before a text ({some(map(str, before))}), and a stored "
            "document has at most one start token. Edit `post_processor` in a copy of tokenizer.json."
        )
    if unknown := [str(number) for number in before + after if tokenizer.id_to_token(number) is None]:
        raise UserError(f"its template adds the id {unknown[0]}, which no token has. Mend `post_processor`.")
    return (before[0] if before else None), (after[0] if after else None)


def name_tokens(tokenizer: Tokenizer, config: Json, eos_token: str | None) -> dict[str, str]:
    """The token of each role that has one. `eos_token` is always there."""
    special = [token.content for _, token in sorted(tokenizer.get_added_tokens_decoder().items()) if token.special]
    first, last = (None if number is None else tokenizer.id_to_token(number) for number in template(tokenizer))
    only = special[0] if len(special) == 1 else None
    given = {role: _content(config.get(role)) for role in ROLES}

    end = eos_token or given["eos_token"] or last or only
    if end is None:
        choices = f"its special tokens are {some(special)}" if special else "it has no special token"
        raise UserError(f"its files do not say which token ends a document; {choices}. Set `eos_token` in the config.")
    if tokenizer.token_to_id(end) is None:
        where = "`eos_token`" if eos_token else "the end token that its files name,"
        hint = suggest(end, special) if special else "it has no special token"
        raise UserError(f"{where} '{end}' is not in its vocabulary. Set `eos_token` to one that is; {hint}")

    evident = {role: next((name for name in names if name in special), None) for role, names in _CUSTOMARY.items()}
    evident["bos_token"] = first or only
    if first and last:
        evident |= {"cls_token": first, "sep_token": last}
    # transformers would give a new id, beyond the model's embeddings, to a name that the vocabulary lacks.
    known = {role: name for role, name in given.items() if name and tokenizer.token_to_id(name) is not None}
    return {role: name for role, name in evident.items() if name} | known | {"eos_token": end}


def _content(token: object) -> str | None:
    content = token.get("content") if isinstance(token, dict) else token
    return content if isinstance(content, str) else None
