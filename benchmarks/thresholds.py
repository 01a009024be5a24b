"""Five thresholds of a fastText score beside one, and beside datatrove's filter and tokenizer.

    python benchmarks/make_corpus.py CORPUS
    python benchmarks/thresholds.py CORPUS lid.176.ftz --peer-python PEERS/bin/python

Each row starts from the same gzipped files, in an empty folder. datatrove runs once for each threshold, as its users
would have to, or with `--peer-once` only for the middle one, whose time then counts five times.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from measure import COLUMNS, Measured, measure, print_table
from prepare import CHECKOUT, OFFLINE, TOKENIZERS, compress

THRESHOLDS = [0.1, 0.2, 0.3, 0.4, 0.5]
MIDDLE = THRESHOLDS[len(THRESHOLDS) // 2]
MOST_DIFFERENCE = 1e-4  # datatrove gives a control token to a text that spells one


def ours(folder: Path, thresholds: list[float], tokenizer: str, options: argparse.Namespace) -> tuple[Measured, int]:
    (out := folder / f"ours-{len(thresholds)}").mkdir()
    scores = {"it": {"fasttext": options.model, "label": options.label}}
    dataset = {"sources": ["corpus"], "tokenizer": "gpt2", "validation": 0, "sweep": {"where.it.min": thresholds}}
    config = {
        "sources": {"corpus": {"path": str(folder / "corpus/*.jsonl.gz"), "clean": "none", "scores": scores}},
        "tokenizers": {"gpt2": {"path": tokenizer, "eos_token": TOKENIZERS["gpt2"][2]}},
        "datasets": {"good": dataset},
    }
    (out / "bench.yaml").write_text(json.dumps(config))
    snakemake = [Path(sys.executable).with_name("snakemake"), "prepare", "--cores", options.cores]
    measured = measure([*snakemake, "-s", CHECKOUT / "Snakefile", "--configfile", "bench.yaml"], out, OFFLINE)
    return measured, json.loads((out / f"results/datasets/good-min={MIDDLE}/manifest.json").read_text())["tokens"]


def peer(folder: Path, threshold: float, tokenizer: str, options: argparse.Namespace) -> tuple[Measured, int]:
    (out := folder / f"peer-{threshold}").mkdir()
    command = [options.peer_python, Path(__file__).resolve().with_name("prepare_peers.py"), "datatrove"]
    command += [folder / "corpus", tokenizer, TOKENIZERS["gpt2"][2], out, options.cores]
    measured = measure([*command, options.model, options.label, threshold], out, OFFLINE | {"HF_HOME": str(out)})
    return measured, int((out / "count").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="the folder that make_corpus.py filled")
    parser.add_argument("model", type=os.path.abspath, help="a fastText model")
    parser.add_argument("--label", default="en")
    parser.add_argument("--peer-python", type=os.path.abspath, required=True, help="a Python that has datatrove")
    parser.add_argument("--peer-once", action="store_true")
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    tokenizer = hf_hub_download(TOKENIZERS["gpt2"][1], "tokenizer.json")
    with tempfile.TemporaryDirectory() as name:
        size = compress(options.corpus, (folder := Path(name)) / "corpus")
        one, _ = ours(folder, [MIDDLE], tokenizer, options)
        five, tokens = ours(folder, THRESHOLDS, tokenizer, options)
        runs = {at: peer(folder, at, tokenizer, options) for at in ([MIDDLE] if options.peer_once else THRESHOLDS)}
    each, times = [measured for measured, _ in runs.values()], len(THRESHOLDS) / len(runs)
    wall, cpu = times * sum(run.wall for run in each), times * sum(run.cpu for run in each)
    theirs = Measured(wall, cpu, max(run.peak for run in each), "")
    print(f"{size / 1e6:.0f} MB of JSON Lines, gzipped, on {options.cores} cores\n")
    rows = {"tokenonce, one threshold": one, "tokenonce, five": five, "datatrove, five": theirs}
    print_table(["", *COLUMNS], [[name, *measured.cells()] for name, measured in rows.items()])
    print(f"\nFive take {five.cpu / one.cpu:.2f} times the CPU time of one, and 1/{cpu / five.cpu:.1f} of datatrove's.")
    print(f"At {MIDDLE}, tokenonce keeps {tokens:,} tokens and datatrove {runs[MIDDLE][1]:,}.")
    if abs(tokens - runs[MIDDLE][1]) > MOST_DIFFERENCE * tokens:
        sys.exit("They should keep the same.")


if __name__ == "__main__":
    main()
