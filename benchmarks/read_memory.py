"""Peak memory over a file of one sample a line, at two sizes: it should not follow the size.

    python benchmarks/read_memory.py --peer-python PEERS/bin/python

The lines are about 100 bytes of Python's documentation, each numbered so that no two are alike. The file goes to the
temporary folder, which needs about three times its size. The peer is `datasets.load_dataset("text")`, read to its end.
"""

import argparse
import json
import sys
import tempfile
import textwrap
from itertools import count
from pathlib import Path
from pydoc_data.topics import topics

from measure import COLUMNS, Measured, measure, print_table

CHECKOUT = Path(__file__).resolve().parents[1]
READER = """
import sys
from tokenonce.data.readers import read_documents
from tokenonce.config.reading import Reading, SplitBy
print(sum(1 for _ in read_documents(sys.argv[1], "lines.txt", Reading(split_by=SplitBy(unit="line")), print)))
"""
PEER = """
import sys, datasets
lines = datasets.load_dataset("text", data_files=sys.argv[1], split="train", cache_dir="cache")
print(sum(len(batch["text"]) for batch in lines.iter(10_000)))
"""


def write_lines(path: Path, size: int) -> int:
    """Write at least `size` bytes, and give the number of lines."""
    lines = textwrap.wrap(" ".join(" ".join(topics[name] for name in sorted(topics)).split()), 96)
    with path.open("wb") as file:
        for passes in count(1):
            file.write("".join(f"{passes} {line}\n" for line in lines).encode())
            if file.tell() >= size:
                return passes * len(lines)


def run_script(python: str, script: str, path: Path, out: Path) -> tuple[Measured, int]:
    measured = measure([python, "-c", script, path], out, {"HF_HUB_OFFLINE": "1", "HF_HOME": str(out)})
    return measured, int(measured.output.split()[-1])


def prepare(path: Path, out: Path, tokenizer: str) -> tuple[Measured, int]:
    config = {
        "sources": {"lines": {"path": str(path), "split_by": "line", "clean": "none"}},
        "tokenizers": {"tokenizer": {"path" if Path(tokenizer).exists() else "hub": tokenizer}},
        "datasets": {"main": {"sources": ["lines"], "tokenizer": "tokenizer"}},
    }
    (out / "bench.yaml").write_text(json.dumps(config))
    snakemake = [Path(sys.executable).with_name("snakemake"), "prepare", "--cores", 2]
    measured = measure([*snakemake, "-s", CHECKOUT / "Snakefile", "--configfile", "bench.yaml"], out)
    return measured, json.loads((out / "results/datasets/main/manifest.json").read_text())["documents"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--peer-python", type=lambda path: Path(path).absolute(), help="a Python that has datasets")
    parser.add_argument("--tokenizer", default="openai-community/gpt2", help="a name on the Hub, or an absolute path")
    parser.add_argument("--reader-only", action="store_true", help="leave out the whole `snakemake prepare`")
    options = parser.parse_args()
    tools = {"tokenonce's reader": lambda path, out: run_script(sys.executable, READER, path, out)}
    if options.peer_python:
        tools["`datasets.load_dataset`"] = lambda path, out: run_script(options.peer_python, PEER, path, out)
    if not options.reader_only:
        tools["`snakemake prepare`, largest process"] = lambda path, out: prepare(path, out, options.tokenizer)

    rows = []
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "lines.txt")
            lines = write_lines(path, megabytes * 10**6)
            for name, tool in tools.items():
                with tempfile.TemporaryDirectory(dir=folder) as out:
                    measured, documents = tool(path, Path(out))
                if documents != lines:
                    sys.exit(f"{name} found {documents:,} documents in {lines:,} lines")
                rows.append([name, f"{megabytes:,}", f"{lines:,}", *measured.cells()])
    print_table(["Tool", "File (MB)", "Lines", *COLUMNS], rows)


if __name__ == "__main__":
    main()
