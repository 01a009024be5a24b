"""Looking into a `tokenizer.json`, which the code calls a tokenizer's definition."""

from tokenonce.config.base import Json

SPACE = "▁"  # how SentencePiece's kin spell a space
TOKEN_FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)


def pre_tokenizer_steps(definition: Json) -> list[Json]:
    whole = definition["pre_tokenizer"]
    steps = whole.get("pretokenizers", [whole]) if whole else []
    return [{name: value for name, value in step.items() if name != "trim_offsets"} for step in steps]


def normalizer_steps(definition: Json) -> list[Json]:
    whole = definition["normalizer"]
    return whole.get("normalizers", [whole]) if whole else []


def ordinary_added_tokens(definition: Json) -> list[Json]:
    """The added tokens that are matched in a text. Special ones never are."""
    return [token for token in definition["added_tokens"] if not token["special"]]


def vocabulary_of(definition: Json) -> dict[str, int]:
    """Each token's id, with the added tokens."""
    listed = definition["model"]["vocab"]
    ids = listed if isinstance(listed, dict) else {piece: number for number, (piece, _) in enumerate(listed)}
    return ids | {token["content"]: token["id"] for token in definition["added_tokens"]}


def unknown_id(definition: Json) -> int | None:
    """The id that stands for text which the vocabulary cannot spell."""
    model = definition["model"]
    number: int | None = model["unk_id"] if model["type"] == "Unigram" else model["vocab"].get(model["unk_token"])
    return number


def without_first_space(definition: Json) -> Json | None:
    """For a tokenizer that puts a space only before the very start of a text: what it does after a control token."""
    steps = pre_tokenizer_steps(definition)
    if not any(step.get("prepend_scheme") == "first" for step in steps):
        return None
    if len(steps) == 1 and not steps[0]["split"] and not definition["normalizer"]:  # in a form that has a fast engine
        spell = {"type": "Replace", "pattern": {"String": " "}, "content": steps[0]["replacement"]}
        return definition | {"normalizer": spell, "pre_tokenizer": None}
    whole = definition["pre_tokenizer"]
    later = [
        step | {"prepend_scheme": "never"} if step.get("prepend_scheme") == "first" else step
        for step in whole.get("pretokenizers", [whole])
    ]
    return definition | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": later}}
