"""The whole of `snakemake prepare` on conversations, beside TRL's preparation of the same, with SmolLM2's tokenizer.

    python benchmarks/chat_prepare.py CHATS --peer-python PEERS/bin/python

CHATS is a folder with LlamaFactory's messages_en_demo.json, alpaca_en_demo.json and dpo_en_demo.json. Each conversation
of the corpus is one of those, with the words of each message shuffled and one word in 20 misspelt at random. So no
message repeats, and new words keep coming. Both tools start from the same file of JSON Lines, in an empty folder.
"""

import argparse
import json
import os
import random
import re
import string
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download
from measure import COLUMNS, Measured, measure, print_table
from prepare import CHECKOUT, OFFLINE

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MISSPELT = 0.05
ROLES = {"human": "user", "gpt": "assistant", "system": "system"}


def originals(folder: Path) -> list[list[tuple[str, str]]]:
    chats, alpaca, pairs = (
        json.loads((folder / f"{name}_en_demo.json").read_text()) for name in ("messages", "alpaca", "dpo")
    )
    found = [[(turn["role"], turn["content"]) for turn in chat["messages"]] for chat in chats]
    found += [[("user", f"{row['instruction']}\n{row['input']}"), ("assistant", row["output"])] for row in alpaca]
    found += [[(ROLES[turn["from"]], turn["value"]) for turn in [*r["conversations"], r["chosen"]]] for r in pairs]
    return found


def write_corpus(folder: Path, target: Path, conversations: int) -> None:
    draw = random.Random(0)
    chats = [[(role, re.split(r"(\s+)", text.strip())) for role, text in chat] for chat in originals(folder)]

    def varied(parts: list[str]) -> str:
        words = draw.sample(parts[::2], len(parts[::2]))
        for at in draw.choices(range(len(words)), k=int(MISSPELT * len(words) + draw.random())):
            cut = draw.randrange(len(words[at]) + 1)
            words[at] = words[at][:cut] + draw.choice(string.ascii_lowercase) + words[at][cut:]
        return "".join(word + space for word, space in zip(words, [*parts[1::2], ""], strict=True))

    with target.open("w") as out:
        for chat in draw.choices(chats, k=conversations):
            print(
                json.dumps({"messages": [{"role": role, "content": varied(parts)} for role, parts in chat]}), file=out
            )


def ours(corpus: Path, tokenizer: str, options: argparse.Namespace) -> tuple[Measured, dict]:
    (out := corpus.with_name("ours")).mkdir()
    config = {
        "sources": {"chats": {"path": str(corpus), "messages": "messages", "clean": options.clean}},
        "tokenizers": {"smol": {"path": tokenizer}},
        "datasets": {"chats": {"sources": ["chats"], "tokenizer": "smol", "validation": 0}},
    }
    (out / "bench.yaml").write_text(json.dumps(config))
    snakemake = [Path(sys.executable).with_name("snakemake"), "prepare", "--cores", options.cores]
    measured = measure([*snakemake, "-s", CHECKOUT / "Snakefile", "--configfile", "bench.yaml"], out, OFFLINE)
    return measured, json.loads((out / "results/datasets/chats/manifest.json").read_text())["train"]


def peer(corpus: Path, tokenizer: str, options: argparse.Namespace) -> tuple[Measured, dict]:
    (out := corpus.with_name("peer")).mkdir()
    command = [options.peer_python, Path(__file__).resolve().with_name("chat_prepare_peer.py"), corpus, tokenizer, out]
    measured = measure(command, out, OFFLINE | {"HF_HOME": str(out), "TOKENIZERS_PARALLELISM": "false"})
    return measured, json.loads((out / "counts.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("chats", type=Path)
    parser.add_argument("--peer-python", type=os.path.abspath, required=True, help="a Python that has trl")
    parser.add_argument("--conversations", type=int, default=50_000)
    parser.add_argument("--clean", default="none", help="TRL cleans nothing, so the counts agree only for `none`")
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    tokenizer = snapshot_download(MODEL, allow_patterns=["tokenizer*.json", "special_tokens_map.json", "config.json"])
    with tempfile.TemporaryDirectory() as name:
        write_corpus(options.chats, corpus := Path(name) / "chats.jsonl", options.conversations)
        print(f"{options.conversations:,} conversations, {corpus.stat().st_size / 1e6:.0f} MB\n", flush=True)
        (measured, counts), (whole, theirs) = ours(corpus, tokenizer, options), peer(corpus, tokenizer, options)
    rows = [
        ["tokenonce, the whole command", *measured.cells(), f"{counts['tokens']:,}", f"{counts['trained']:,}"],
        ["TRL, without its imports and its model", f"{theirs['wall']:.1f}", f"{theirs['cpu']:.1f}"],
    ]
    rows[1] += [whole.cells()[-1], f"{theirs['tokens']:,}", f"{theirs['trained']:,}"]
    print_table(["", *COLUMNS, "Tokens", "Trained"], rows)
    print(f"\nTRL takes {theirs['cpu'] / measured.cpu:.1f} times the CPU time.")
    print(f"It trains {theirs['after_stops']:,} line breaks after a stop token, which are not counted above.")
    if options.clean == "none" and any(counts[name] != theirs[name] for name in ("tokens", "trained")):
        sys.exit("The counts should agree.")


if __name__ == "__main__":
    main()
