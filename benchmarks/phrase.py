"""How fast `tokenonce trace --text` seeks a phrase, beside two plain ways of doing that.

usage: phrase.py CORPUS [--tokenizer openai-community/gpt2] [--copies 32]

The corpus is prepared once. A second dataset lists it as several sources, which trace searches one after another, so
that start-up counts for less and any growth of memory shows. The shards are in the page cache. One peer decodes each
document and uses `in`. The other seeks the phrase's own ids with `bytes.find`, and so misses what was cut otherwise.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measure import Measured, measure, print_table

CHECKOUT = Path(__file__).resolve().parents[1]
PHRASES = {
    "a sentence": "This function returns a pointer to the",
    "cut within words": "nternational Organizat",
    "common words only": "of the and to the",
    "one rare word": "serendipity",
    "Russian": "переменной окружения",
}
REPEATS = 3  # of which the quickest counts


def prepare(folder: Path, corpus: Path, tokenizer: str, copies: int) -> None:
    sources = [f"copy{number}" for number in range(copies)]
    run = {"model": {"type": "gpt2"}, "train": {"epochs": 1}}
    config = {
        "sources": {name: {"path": f"{corpus.resolve()}/*.jsonl", "clean": "none"} for name in sources},
        "tokenizers": {"it": {"path" if Path(tokenizer).exists() else "hub": tokenizer}},
        "datasets": {
            "once": {"sources": sources[:1], "tokenizer": "it"},
            "often": {"sources": sources, "tokenizer": "it"},
        },
        "runs": {name: {"dataset": name, **run} for name in ("once", "often")},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    for name in ("once", "often"):
        target = f"results/datasets/{name}/manifest.json"
        snakemake = [sys.executable, "-m", "snakemake", target, "-s", CHECKOUT / "Snakefile", "--cores", 2]
        measure([*snakemake, "--configfile", "config.yaml"], cwd=folder)


def quickest(folder: Path, *arguments: object, repeats: int = REPEATS) -> Measured:
    return min((measure([sys.executable, *arguments], cwd=folder) for _ in range(repeats)), key=lambda run: run.cpu)


def peer(way: str) -> None:
    """Prints, for each phrase, the documents that hold it and the CPU seconds of the search alone."""
    import time

    import numpy as np
    from tokenizers import Tokenizer

    import tokenonce

    dataset = tokenonce.open_dataset("results/datasets/once")
    key = json.loads(Path("results/datasets/once/manifest.json").read_text())["tokenizer"]["key"]
    tokenizer = Tokenizer.from_file(
        str(dataset.store.folder(dataset.store.record("tokenizer", key)) / "tokenizer.json")
    )
    counts, seconds = dict.fromkeys(PHRASES.values(), 0), dict.fromkeys(PHRASES.values(), 0.0)
    for shard in dataset.order:
        began, tokens, ends = time.process_time(), dataset.tokens(shard), dataset.index(shard)["end"].astype(int)
        if way == "decode":
            texts = [tokenizer.decode(ids.tolist()) for ids in np.split(tokens, ends[:-1])]
        else:
            stored = tokens.tobytes()
        shared = time.process_time() - began
        for phrase in counts:
            began = time.process_time()
            if way == "decode":
                counts[phrase] += sum(phrase in text for text in texts)
            else:
                places = []
                for text in (phrase, f" {phrase}"):
                    sought, at = np.array(tokenizer.encode(text, add_special_tokens=False).ids, tokens.dtype), -1
                    while (at := stored.find(sought.tobytes(), at + 1)) >= 0:
                        places += [at // tokens.itemsize] * (at % tokens.itemsize == 0)
                counts[phrase] += len(set(np.searchsorted(ends, places, "right").tolist()))
            seconds[phrase] += shared + time.process_time() - began
    print(json.dumps({phrase: (counts[phrase], seconds[phrase]) for phrase in counts}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--tokenizer", default="openai-community/gpt2", help="a name on the Hub, or an absolute path")
    parser.add_argument("--copies", type=int, default=32)
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        prepare(folder := Path(scratch), arguments.corpus, arguments.tokenizer, arguments.copies)
        tokens = json.loads((folder / "results/datasets/once/manifest.json").read_text())["tokens"]
        peers = [json.loads(quickest(folder, __file__, way, repeats=1).output) for way in ("decode", "find")]
        for name, phrase in PHRASES.items():
            asked = ["--text", phrase, "--json", "--limit", 0, "--configfile", "config.yaml"]
            once, often = (quickest(folder, "-m", "tokenonce", "trace", run, *asked) for run in ("once", "often"))
            found, (decoded, decoding), (by_ids, finding) = (
                len(json.loads(once.output)["matches"]),
                *(p[phrase] for p in peers),
            )
            if found != decoded:
                sys.exit(f"trace finds {phrase!r} in {found:,} documents, and decoding in {decoded:,}.")
            further = (arguments.copies - 1) * tokens / (often.cpu - once.cpu)
            ours = [f"{further / 1e6:,.0f}", f"{arguments.copies * tokens / often.cpu / 1e6:,.0f}", f"{once.cpu:.2f}"]
            theirs = [f"{tokens / decoding / 1e6:.1f}", f"{tokens / finding / 1e6:,.0f}", by_ids]
            rows.append([name, found, *ours, f"{once.peak / 1e6:.0f} / {often.peak / 1e6:.0f}", *theirs])
    small, large = f"{tokens / 1e6:,.0f} M", f"{arguments.copies * tokens / 1e6:,.0f} M"
    ours = ["Search (M tokens/CPU s)", f"Command, {large} (M tokens/CPU s)", f"Command, {small} (CPU s)"]
    ours.append(f"Peak memory, {small} / {large} (MB)")
    theirs = ["Decoding (M tokens/CPU s)", "`bytes.find` (M tokens/CPU s)", "Documents that `bytes.find` gives"]
    print_table(["Phrase", "Documents", *ours, *theirs], rows)
    print("\nThe search's rate is from the difference of the two commands. It found as many documents as decoding.")


if __name__ == "__main__":
    if sys.argv[1:] in (["decode"], ["find"]):
        peer(sys.argv[1])
    else:
        main()
