"""The whole `snakemake prepare` with `clean: web` and `dedup: near`, beside datatrove's Gopher filters and signatures.

    python benchmarks/web.py CORPUS --peer-python PYTHON

CORPUS is the folder that make_corpus.py filled. The peer needs datatrove and spacy. It runs as FineWeb did, so it
signs only the documents that its filters keep; it identifies no language, clusters nothing and tokenizes nothing.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measure import COLUMNS, measure, print_table

ENGLISH = (
    "dict-",
    "linux-doc",
    "python3",
    "perl-doc",
    "fortunes:",
    "debian-handbook:usr/share/doc/debian-handbook/html/en-US",
)
FILES = 2
PEER = """
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import MinhashDedupSignature
from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter
from datatrove.pipeline.readers import JsonlReader

steps = [JsonlReader("data"), GopherRepetitionFilter(), GopherQualityFilter(), MinhashDedupSignature("signatures")]
LocalPipelineExecutor(steps, tasks=2, workers=2, logging_dir="logs", start_method="fork").run()
"""


def english_documents(corpus: Path) -> Iterator[dict]:
    for shard in sorted(corpus.glob("shard-*.jsonl")):
        with shard.open("rb") as lines:
            for document in map(json.loads, lines):
                if document["id"].startswith(ENGLISH) and "/translations/" not in document["id"]:
                    yield document


def write_sample(corpus: Path, folder: Path, size: float) -> None:
    folder.mkdir()
    documents = english_documents(corpus)
    for number in range(FILES):
        with open(folder / f"{number}.jsonl", "w", encoding="utf-8") as file:
            written = 0
            while written < size / FILES:
                document = next(documents)
                print(json.dumps(document, ensure_ascii=False), file=file)
                written += len(document["text"].encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--peer-python", help="without it, only tokenonce runs")
    parser.add_argument("--megabytes", type=float, default=40)
    arguments = parser.parse_args()
    config = {
        "sources": {"web": {"path": "data", "clean": "web"}},
        "tokenizers": {"gpt2": {"hub": "openai-community/gpt2"}},
        "datasets": {"main": {"sources": ["web"], "tokenizer": "gpt2", "dedup": "near"}},
    }
    snakemake = [
        Path(sys.executable).with_name("snakemake"),
        "prepare",
        "-s",
        Path(__file__).resolve().parents[1] / "Snakefile",
    ]
    with tempfile.TemporaryDirectory() as folder:
        write_sample(arguments.corpus, Path(folder, "data"), arguments.megabytes * 1e6)
        Path(folder, "web.yaml").write_text(json.dumps(config))
        ours = measure([*snakemake, "--configfile", "web.yaml", "--cores", 2], cwd=folder)
        rows = [["tokenonce: the whole command", *ours.cells(), "1.0"]]
        if arguments.peer_python:
            peer = measure([arguments.peer_python, "-c", PEER], cwd=folder)
            rows.append(["datatrove: Gopher filters and signatures", *peer.cells(), f"{peer.cpu / ours.cpu:.1f}"])
    print_table([f"{arguments.megabytes:g} MB of English", *COLUMNS, "CPU, relative"], rows)


if __name__ == "__main__":
    main()
