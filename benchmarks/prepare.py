"""The whole `snakemake prepare` command beside other tools that turn gzipped JSON Lines into token files.

    python benchmarks/make_corpus.py CORPUS
    python benchmarks/prepare.py CORPUS --peer-python PEERS/bin/python --dolma-python DOLMA/bin/python

requirements.txt and requirements-dolma.txt list the peers. Every row starts from the same gzipped files and a
tokenizer on disk, in an empty folder, on the same cores. A peer takes minutes: `--only` chooses rows.
"""

import argparse
import gzip
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from measure import COLUMNS, Measured, measure, print_table

CHECKOUT = Path(__file__).resolve().parents[1]
GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-uncased"
GPT2_END = 50256
ROWS = {
    "none": "tokenonce, `clean: none`",
    "default": "tokenonce, default cleaning",
    "datatrove": "datatrove `DocumentTokenizer`",
    "dolma": "`dolma tokens`",
    "datasets": "`datasets.map`",
    "refused": "tokenonce, BERT's tokenizer (refused by the fast engine)",
}
SAME_TOKENS = ("none", "datatrove", "datasets")  # Dolma strips each text, and our default cleaning repairs some
OFFLINE = {"HF_HUB_OFFLINE": "1"}


def ours(row: str, corpus: Path, out: Path, options: argparse.Namespace) -> tuple[Measured, int]:
    source = {"path": str(corpus / "*.jsonl.gz")} | ({} if row == "default" else {"clean": "none"})
    config = {
        "sources": {"corpus": source},
        "tokenizers": {"tokenizer": {"path": tokenizer_file(BERT if row == "refused" else GPT2)}},
        "datasets": {"main": {"sources": ["corpus"], "tokenizer": "tokenizer"}},
    }
    (out / "bench.yaml").write_text(json.dumps(config))
    snakemake = [Path(sys.executable).with_name("snakemake"), "prepare", "--cores", options.cores]
    measured = measure([*snakemake, "-s", CHECKOUT / "Snakefile", "--configfile", "bench.yaml"], out, OFFLINE)
    return measured, json.loads((out / "results/datasets/main/manifest.json").read_text())["tokens"]


def peer(row: str, corpus: Path, out: Path, options: argparse.Namespace) -> tuple[Measured, int]:
    script = Path(__file__).resolve().with_name("prepare_peers.py")
    command = [options.peer_python, script, row, corpus, tokenizer_file(GPT2), out, options.cores]
    return measure(command, out, OFFLINE), int((out / "count").read_text())


def dolma(row: str, corpus: Path, out: Path, options: argparse.Namespace) -> tuple[Measured, int]:
    # Finding this folder, it does not try to download a sentence splitter that tokenizing never uses.
    (out / "nltk/tokenizers/punkt/PY3").mkdir(parents=True)
    command = [options.dolma_python.with_name("dolma"), "tokens", "--documents", corpus / "*.jsonl.gz"]
    command += ["--destination", out / "tokens", "--processes", options.cores]
    command += ["--tokenizer.name_or_path", tokenizer_file(GPT2)]
    command += ["--tokenizer.eos_token_id", GPT2_END, "--tokenizer.pad_token_id", GPT2_END]
    measured = measure(command, out, OFFLINE | {"NLTK_DATA": str(out / "nltk")})
    return measured, sum(path.stat().st_size for path in out.glob("tokens/*.npy")) // 2


def tokenizer_file(name: str) -> str:
    return hf_hub_download(name, "tokenizer.json")


def compress(source: Path, target: Path) -> int:
    """Gzip the corpus, and give its size before that."""
    files = sorted(source.glob("*.jsonl"))
    if not files:
        sys.exit(f"{source} holds no .jsonl file. Fill it with benchmarks/make_corpus.py.")
    target.mkdir()
    for path in files:
        with path.open("rb") as plain, gzip.open(target / f"{path.name}.gz", "wb", compresslevel=6) as packed:
            shutil.copyfileobj(plain, packed)
    return sum(path.stat().st_size for path in files)


def report(results: dict[str, tuple[Measured, int]]) -> None:
    rows = [[ROWS[row], *measured.cells(), f"{tokens:,}"] for row, (measured, tokens) in results.items()]
    print_table(["Tool", *COLUMNS, "Tokens"], rows)
    if "datatrove" in results:
        theirs = results["datatrove"][0]
        for row in (row for row in ("none", "default") if row in results):
            cpu, wall = theirs.cpu / results[row][0].cpu, theirs.wall / results[row][0].wall
            print(f"\n{ROWS[row]}: datatrove takes {cpu:.1f} times its CPU time and {wall:.1f} times its wall time.")
    if len({results[row][1] for row in SAME_TOKENS if row in results}) > 1:
        sys.exit(f"The rows {', '.join(SAME_TOKENS)} should have the same number of tokens.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="the folder that make_corpus.py filled")
    for option, tools in (("--peer-python", "datatrove and datasets"), ("--dolma-python", "dolma")):
        parser.add_argument(option, type=lambda path: Path(path).absolute(), help=f"a Python that has {tools}")
    parser.add_argument("--only", nargs="+", choices=ROWS, help="the rows to run; by default, all that can")
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    pythons = {"datatrove": options.peer_python, "datasets": options.peer_python, "dolma": options.dolma_python}
    possible = [row for row in ROWS if pythons.get(row, sys.executable)]
    if lacking := set(options.only or []) - set(possible):
        parser.error(f"{', '.join(sorted(lacking))} needs --peer-python or --dolma-python")
    if hasattr(os, "sched_setaffinity"):  # else the peers' threads would take every core
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])

    results = {}
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus")
        size = compress(options.corpus, corpus)
        print(f"{size / 1e6:.0f} MB of JSON Lines, gzipped, on {options.cores} cores\n", flush=True)
        for row in options.only or possible:
            with tempfile.TemporaryDirectory(dir=folder) as out:
                tool = {"datatrove": peer, "datasets": peer, "dolma": dolma}.get(row, ours)
                results[row] = tool(row, corpus, Path(out), options)
    report(results)


if __name__ == "__main__":
    main()
