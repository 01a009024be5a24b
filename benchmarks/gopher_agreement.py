"""How often our Gopher rules and datatrove's decide alike, on real English documents, good and bad.

    python benchmarks/gopher_agreement.py CORPUS --data DATA --peer-python PYTHON

CORPUS is the folder that make_corpus.py filled. DATA holds pile_sample.jsonl and dolma_sample.json.gz. The peer needs
datatrove and spacy. Exits with 1 below 95%.
"""

import argparse
import gzip
import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measure import measure, print_table
from web import english_documents

from tokenonce.config.cleaning import Cleaning
from tokenonce.data.filters.steps import make_judge
from tokenonce.data.filters.verdict import Drop

STEPS = ("gopher_quality", "gopher_repetition")
PEER = """
import json, sys
from datatrove.data import Document
from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter

filters = GopherQualityFilter(), GopherRepetitionFilter()
verdicts = [[step.filter(Document(text, "")) for step in filters] for text in json.load(open(sys.argv[1]))]
json.dump([[None if verdict is True else verdict[1] for verdict in pair] for pair in verdicts], open(sys.argv[2], "w"))
"""


def sample(corpus: Path, data: Path, each_package: int) -> list[str]:
    with open(data / "pile_sample.jsonl", "rb") as pile, gzip.open(data / "dolma_sample.json.gz") as dolma:
        texts = [json.loads(line)["contents"] for line in pile] + [json.loads(line)["text"] for line in dolma]
    by_package: dict[str, list[str]] = {}
    for document in english_documents(corpus):
        if len(document["text"]) < 20_000:  # the peer's time goes by length, and its decisions by number
            by_package.setdefault(document["id"].partition(":")[0], []).append(document["text"])
    for package in by_package.values():
        texts += random.Random(0).sample(package, min(each_package, len(package)))
    return [text for text in texts if text.strip()]


def peer_reasons(texts: list[str], python: str) -> list[list[str | None]]:
    with tempfile.TemporaryDirectory() as folder:
        given, taken = Path(folder, "texts.json"), Path(folder, "reasons.json")
        given.write_text(json.dumps(texts))
        measure([python, "-c", PEER, given, taken])
        return json.loads(taken.read_text())


def our_reasons(texts: list[str]) -> list[tuple[str | None, ...]]:
    settings = dict(Cleaning(preset="web").steps("en"))
    verdicts = zip(*(make_judge(step, settings[step])(texts) for step in STEPS), strict=True)
    return [tuple(verdict.reason if isinstance(verdict, Drop) else None for verdict in pair) for pair in verdicts]


def report(ours: list, theirs: list) -> float:
    rows, least = [], 1.0
    for name, steps in ((STEPS[0], slice(0, 1)), (STEPS[1], slice(1, 2)), ("both", slice(0, 2))):
        drops = [(any(our[steps]), any(their[steps])) for our, their in zip(ours, theirs, strict=True)]
        share = sum(we == they for we, they in drops) / len(drops)
        rows.append([name, len(drops), *map(sum, zip(*drops, strict=True)), f"{share:.1%}"])
        least = min(least, share)
    print_table(["Rules", "Documents", "tokenonce drops", "datatrove drops", "Same decision"], rows)
    differences = Counter(
        f"tokenonce: {our}" if our else f"datatrove: {their}"
        for pairs in zip(ours, theirs, strict=True)
        for our, their in zip(*pairs, strict=True)
        if bool(our) != bool(their)
    )
    print()
    print_table(["Dropped by one alone", "Documents"], [list(row) for row in differences.most_common(10)])
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--each-package", type=int, default=400, help="documents to take from each English package")
    arguments = parser.parse_args()
    texts = sample(arguments.corpus, arguments.data, arguments.each_package)
    sys.exit(report(our_reasons(texts), peer_reasons(texts, arguments.peer_python)) < 0.95)


if __name__ == "__main__":
    main()
