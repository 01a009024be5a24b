"""nanoGPT's `train.bin` and `val.bin`: all sources end to end, as raw uint16."""

import pickle

from tokenonce.stages.export.layout import Layout

GPT2_VOCABULARY = 50_257


def write(layout: Layout) -> str:
    for split, name in (("train", "train.bin"), ("validation", "val.bin")):
        if parts := layout.split(split):
            with layout.new(name).open("wb") as tokens:
                tokens.writelines(batch.ids.data for part in parts for batch in part.batches())
    vocab_size = layout.tokenizer["vocab_size"]
    if vocab_size != GPT2_VOCABULARY:  # without this file, train.py and sample.py take the tokenizer for GPT-2's
        layout.new("meta.pkl").write_bytes(pickle.dumps({"vocab_size": vocab_size}, protocol=4))
    caveats = []
    if layout.weighted:
        shares = ", ".join(f"{part.source} {part.weight:g}" for part in layout.split("train"))
        caveats.append(f"nanoGPT has no mixture weights: train.bin holds each document once, not the shares {shares}.")
    if not layout.split("validation"):
        caveats.append("nanoGPT also opens val.bin, and the dataset holds nothing out. Set its `validation` above 0.")
    for caveat in caveats:
        layout.say(caveat)
    lines = [
        f"# Add this to nanoGPT's config file. The ids are uint16, from a vocabulary of {vocab_size}.",
        *(f"# {caveat}" for caveat in caveats),
        f"dataset = {str(layout.folder)!r}",
    ]
    layout.write_lines("nanogpt.py", lines)
    return "nanogpt.py"
