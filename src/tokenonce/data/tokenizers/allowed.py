"""Which tokenizers the fast engine may run.

gigatoken loads some configurations that it does not implement, and then gives wrong ids without a word. So only those
that tests/data/tokenizers/test_fast.py compares with the reference are allowed, and an option not known here is a
refusal.
"""

from tokenonce.config.base import Json

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
_REST = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
SPLIT_PATTERNS = (
    _WORDS + r"|\p{N}{1,3}|" + _REST,  # Llama 3, OLMo 2
    _WORDS + r"|\p{N}|" + _REST,  # Qwen 2
)
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
_GPT2 = _BYTES | {"use_regex": True}
DIGITS = {"type": "Digits", "individual_digits": True}
_PRE_TOKENIZERS = [
    [_GPT2],
    [DIGITS, _GPT2],  # SmolLM2, StarCoder
    *(
        [{"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}, _BYTES]
        for pattern in SPLIT_PATTERNS
        for behavior, invert in (("Isolated", False), ("Removed", True))
    ),
]
_MODEL_OPTIONS = {"type", "vocab", "merges", "ignore_merges", "unk_token", "fuse_unk"}
_TOKEN_OPTIONS = {"id", "content", "normalized"}


def pre_tokenizer_steps(definition: Json) -> list[Json]:
    whole = definition["pre_tokenizer"] or {}
    steps = whole.get("pretokenizers", [whole])
    return [{name: value for name, value in step.items() if name != "trim_offsets"} for step in steps]


def normalizer_steps(definition: Json) -> list[Json]:
    whole = definition["normalizer"]
    return whole.get("normalizers", [whole]) if whole else []


def refusal(definition: Json) -> str | None:
    """Why the fast engine may not run a `tokenizer.json`, or None if it may."""
    model = definition["model"]
    if model["type"] != "BPE":
        return f"its model is {model['type']}"
    if others := _in_use(model) - _MODEL_OPTIONS:
        return f"its model sets {min(others)}"
    if normalizer_steps(definition) not in ([], [{"type": "NFC"}]):
        return "it has a normalizer other than NFC"
    if pre_tokenizer_steps(definition) not in _PRE_TOKENIZERS:
        return "its pre-tokenizer is not a tested one"
    if len(set(model["vocab"].values())) != len(model["vocab"]):
        return "two of its tokens share an id"
    return _added_tokens_refusal(definition["added_tokens"])


def _added_tokens_refusal(added: list[Json]) -> str | None:
    ordinary = [token for token in added if not token["special"]]
    for token in ordinary:
        if others := _in_use(token) - _TOKEN_OPTIONS:
            return f"its added token {token['content']!r} sets {min(others)}"
    # The reference matches special tokens and then skips them, and matches those that are not normalized first. The
    # fast engine knows of neither, which makes no difference unless tokens of different kinds can overlap.
    for normalized in (False, True):
        kind = {token["content"] for token in ordinary if token["normalized"] == normalized}
        beginnings = {content[:length] for content in kind for length in range(1, len(content))}
        for other in {token["content"] for token in added} - kind:
            if any(other[at:] in beginnings for at in range(len(other))) or any(content in other for content in kind):
                return f"its added token {other!r} can overlap another"
    return None


def _in_use(options: Json) -> set[str]:
    return {name for name, value in options.items() if value}
