"""How planning, inodes and memory grow with the corpus. The peer of each large case is the small one, in the same run.

usage: scale.py [--pieces 10000] [--megabytes 50]
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

from measure import measure, print_table

CHECKOUT = Path(__file__).parents[1]
WORDS = " ".join(topics.values()).split()
REPEATS = 5


def write_corpus(folder: Path, files: int, documents: int, words: int) -> None:
    chance = random.Random(0)
    (folder / "data").mkdir(parents=True)
    for number in range(files):
        with (folder / "data" / f"{number:05}.jsonl").open("w") as file:
            for _ in range(documents // files):
                # The line break gives `minimal` something to change, so that raw and cleaned text are both stored.
                file.write(json.dumps({"text": " ".join(chance.choices(WORDS, k=words)) + "\r\nend"}) + "\n")


def configure(folder: Path, shard_size: int) -> None:
    config = {
        "shard_size": shard_size,
        "sources": {"corpus": {"path": "data"}},
        "tokenizers": {"gpt2": {"hub": "openai-community/gpt2"}},
        "datasets": {"main": {"sources": ["corpus"], "tokenizer": "gpt2"}},
    }
    (folder / "mine.yaml").write_text(json.dumps(config))


def snakemake(folder: Path, *arguments: str):
    command = [sys.executable, "-m", "snakemake", *arguments, "--cores", "2", "-s", str(CHECKOUT / "Snakefile")]
    return measure([*command, "--configfile", "mine.yaml"], cwd=folder)


def count_pieces(folder: Path) -> int:
    return len(json.loads((folder / "results/datasets/main/manifest.json").read_text())["shards"])


def planning(work: Path, pieces: int) -> None:
    cases = [(1, 10), (1, pieces), (pieces, pieces)]
    folders = [work / f"{files}-{documents}" for files, documents in cases]
    for folder, (files, documents) in zip(folders, cases, strict=True):
        write_corpus(folder, files, documents, words=100)
        configure(folder, shard_size=100)  # so that each document is a piece
        snakemake(folder)
    times = {(folder, flags): [] for folder in folders for flags in (("-n",), ())}
    for _ in range(REPEATS):
        for folder, flags in times:
            times[folder, flags].append(snakemake(folder, *flags).wall)
    median = {case: statistics.median(seconds) for case, seconds in times.items()}
    rows = []
    for folder, (files, _) in zip(folders, cases, strict=True):
        inodes = sum(len(folders) + len(names) for _, folders, names in os.walk(folder / "store"))
        seconds = [f"{median[folder, f]:.2f} ({median[folder, f] / median[folders[0], f]:.1f}×)" for f in (("-n",), ())]
        rows.append([f"{count_pieces(folder):,}", f"{files:,}", *seconds, f"{inodes / count_pieces(folder):.1f}"])
    print_table(["Pieces", "Files", "Dry run, s", "Nothing to do, s", "Inodes a piece"], rows)


def memory(work: Path, megabytes: int) -> None:
    rows = []
    for factor in (1, 10):
        folder = work / f"memory-{factor}"
        write_corpus(folder, files=1, documents=megabytes * factor * 250, words=600)
        configure(folder, shard_size=256 * 10**6)
        stages = ("cut", "clean", "pretokenize", "assemble")
        peaks = [f"{snakemake(folder, '--until', stage).peak / 1e6:.0f}" for stage in stages]
        rows.append([f"{(folder / 'data/00000.jsonl').stat().st_size / 1e6:.0f} MB", *peaks])
    print_table(["Corpus, in one file", *(f"Peak MB, to `{stage}`" for stage in stages)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pieces", type=int, default=10_000)
    parser.add_argument("--megabytes", type=int, default=50)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        planning(Path(work), arguments.pieces)
        print()
        memory(Path(work), arguments.megabytes)
