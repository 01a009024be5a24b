"""What other trainers can read, and how they count it."""

from collections.abc import Iterable

TRAINERS = {
    "dolma": "OLMo",
    "megatron": "Megatron",
    "datatrove": "nanotron",
    "nanogpt": "nanoGPT",
    "huggingface": "a transformers script",
}
_HOW_IT_COUNTS = {
    "dolma": "cuts each file into whole sequences and drops its tail",
    "megatron": "reads one token past each file's last sequence",
    "datatrove": "takes one token more than the length for each sequence, and drops each file's tail",
    "nanogpt": "reads one token past each sequence",
    "huggingface": "joins the documents and drops the tail",
}
KEEP_SOURCES_APART = ("dolma", "megatron", "datatrove")  # the other trainers read one stream


def token_type(form: str, vocab_size: int) -> str | None:
    """The NumPy type of a format's ids, or None if it has none that holds them all."""
    if form == "huggingface" or (form == "megatron" and vocab_size >= 65_500):
        return "int32" if vocab_size <= 2**31 else None
    if vocab_size <= 2**16:
        return "uint16"
    return None if form == "nanogpt" else "uint32"


def sequences(form: str, tokens: int, length: int) -> int:
    """How many sequences a trainer finds in one file."""
    if form == "datatrove":
        return tokens // (length + 1)
    return max(tokens - (form in ("megatron", "nanogpt")), 0) // length


def shortfall(form: str, file_tokens: Iterable[int], length: int, batch_size: int) -> str | None:
    """Why files of these sizes do not fill one batch, if they do not."""
    sizes = list(file_tokens)
    found = sum(sequences(form, size, length) for size in (sizes if form in KEEP_SOURCES_APART else [sum(sizes)]))
    if found >= batch_size:
        return None
    return (
        f"one batch is {batch_size * length:,} tokens ({batch_size:,} sequences of {length:,}), and the "
        f"{sum(sizes):,} tokens here make {found:,} sequence{'' if found == 1 else 's'} for {TRAINERS[form]}, which "
        f"{_HOW_IT_COUNTS[form]}"
    )
