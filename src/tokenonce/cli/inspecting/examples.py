"""What is trained and what is not, in an example of a conversation and in a whole split."""

from itertools import groupby

import numpy as np

from tokenonce.config.base import Json
from tokenonce.data.tokenizers.encode import Encoder

TRAINED, UNTRAINED = "trained │ ", "        │ "


def trained_parts(encoder: Encoder, ids: list[int], mask: np.ndarray) -> Json:
    """The example's mask, and its text in the stretches that are trained or not."""
    flags, parts, end = mask.tolist(), [], 0
    for is_trained, run in groupby(flags):
        start, end = end, end + len(list(run))
        parts.append({"trained": is_trained, "marked": encoder.marked(ids[start:end])})
    return {"trained": sum(flags), "parts": parts, "mask": flags}


def parts_text(parts: list[Json]) -> str:
    """Each stretch starts a line, so the text's own line breaks are shown."""
    return "\n".join(
        (TRAINED if part["trained"] else UNTRAINED) + line
        for part in parts
        for line in part["marked"].replace("\n", "↵\n").removesuffix("\n").split("\n")
    )


def trained_text(amount: Json) -> str:
    """For the end of a line about a split. It is empty if that has no conversation."""
    if "trained" not in amount or not amount["tokens"]:
        return ""
    share = amount["trained"] / amount["tokens"]
    return f", {amount['trained']:,} of them trained ({share:.1%}), in {amount['examples']:,} examples"


def template_lines(chat: Json) -> list[str]:
    """What the chat template has made of a source's conversations."""
    counts = {
        "turns of the assistant have a mask, in all that was tokenized": chat["turns"],
        "of them end in no stop token": chat["unstopped"],
        "of them lack the prompt of inference": chat["unprompted"],
        "examples have nothing to train": chat["empty"],
        **{f"conversations lose the text of {what}": count for what, count in chat["dropped"].items()},
    }
    return [f"  {count:>11,} {what}" for what, count in counts.items() if count]
