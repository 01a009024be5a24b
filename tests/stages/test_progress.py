"""What a stage counts of an item must come to the total that it announced, or else to the planner's estimate."""

import gzip
import json
import os
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from inprocess import masked_run, small_run
from project import prose
from results_kit import Results

ESTIMATED_BY_PIECE = ("clean", "pretokenize", "sign", "overlap")
ANNOUNCED = ("train_tokenizer", "dedup", "decontaminate", "assemble", "export", "train", "evaluate")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenonce.data.pieces.BATCH_BYTES", 3000)
    return Results(tmp_path, documents=30, report=False)


def test_each_stage_counts_up_to_its_total(lab, counted):
    lab.write_jsonl("quiz.jsonl", prose(3))
    lab.write_jsonl("plain.jsonl", prose(5, seed=1))
    lab.config["sources"]["plain"] = {"path": "plain.jsonl", "clean": "none"}
    lab.config["tasks"] = {"quiz": {"type": "perplexity", "path": "quiz.jsonl"}}
    training = {"sources": ["docs"], "style": "roberta", "vocab_size": 300, "sample": "5kB"}
    lab.config["tokenizers"]["masked"] = {"train": training}
    lab.config["datasets"]["masked"] = {"sources": ["docs"], "tokenizer": "masked", "validation": 0.1, "dedup": "exact"}
    lab.config["datasets"]["main"] |= {"dedup": "near", "decontaminate": ["quiz"], "export": ["megatron", "dolma"]}
    lab.make(
        packed={**small_run(steps=2), "evaluate": ["quiz"]},
        apart={**masked_run(steps=2, packing="documents"), "evaluate": ["quiz"]},
    )
    for stage in (*ESTIMATED_BY_PIECE, *ANNOUNCED):
        assert counted[stage], stage
        for item, reports in counted[stage]:
            total = item["piece"]["bytes"] if stage in ESTIMATED_BY_PIECE else reports[-1]["total"]
            done = [report["done"] for report in reports]
            assert done == sorted(done) and done[-1] == total > 0, stage
    for stage in ("clean", "pretokenize"):
        assert max(len(reports) for _, reports in counted[stage]) > 2
    assert re.fullmatch(r"loss \d\.\d{4}, [\d,]+ tokens/s", counted["train"][0][1][-1]["note"])


def test_cutting_counts_the_bytes_of_the_raw_file(lab, counted, monkeypatch):
    monkeypatch.setattr("tokenonce.data.readers.unpack.BLOCK_BYTES", 2000)
    lines = "".join(json.dumps({"text": text}) + "\n" for text in prose(30))
    lab.write("data/b.jsonl.gz", gzip.compress(lines.encode()))
    pq.write_table(pa.table({"text": prose(30), "other": prose(30, seed=1)}), lab.folder / "data/c.parquet")
    lab.config = {"sources": {"docs": {"path": "data"}}, "runs": {}}
    lab.make()
    assert len(counted["cut"]) == 3
    for item, reports in counted["cut"]:
        assert reports[-1]["done"] == os.path.getsize(lab.folder / item["path"])
        assert reports[0]["done"] == 2000
