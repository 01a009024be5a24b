"""A store made by each released format version still opens, and its keys still stand.

Each archive holds a tiny finished project: its config, text, tokenizer and store, without `store/projects`.
"""

import json
import tarfile
from pathlib import Path

import pytest
from project import reference_ids

ARCHIVES = sorted(Path(__file__).parent.glob("version-*.tar.gz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_nothing_is_made_again(project, archive):
    with tarfile.open(archive) as files:
        files.extractall(project.folder, filter="data")
    kinds = ("cut", "clean", "shard", "signatures", "dataset", "run", "score")
    before = {kind: project.made(kind) for kind in kinds}
    assert all(before.values())
    project.snakemake()
    assert {kind: project.made(kind) for kind in kinds} == before
    texts = [json.loads(line)["text"] for line in (project.folder / "text.jsonl").read_text().splitlines()]
    assert project.documents() == reference_ids(texts, (project.folder / "tokenizer.json").read_text())
    assert project.result("runs/tiny/metrics.json")["validation"]["loss"] > 0
    assert "0 damaged" in project.tokenonce("verify", "--configfile", "mine.yaml").output
