"""`tokenonce status`, `inspect`, `verify` and `gc`."""

import json
import os
import shutil

import pytest
from project import END, Project, prose, reference_ids

from tokenonce.store.claim import claimed

TEXTS = prose(200)


def tokenonce(project, *arguments, ok=True):
    return project.tokenonce(*arguments, "--configfile", "mine.yaml", ok=ok).output


def status(project):
    return json.loads(tokenonce(project, "status", "--json"))


def test_status_says_what_will_run_and_why(project):
    config = project.small_corpus()
    config["tokenizers"] = {"own": {"train": {"sources": "docs", "vocab_size": 300}}}
    config["datasets"]["main"]["tokenizer"] = "own"
    project.configure(config)
    fresh = status(project)
    assert fresh["sources"]["docs"]["will_run"] == {"cut": 1}
    assert fresh["sources"]["docs"]["then"] == ["clean", "pretokenize"]
    assert fresh["datasets"]["main"]["why"] == ["not made yet"]
    assert not (project.folder / "store").exists()

    project.settle("prepared", "datasets/main/manifest.json")
    ready, manifest = status(project), project.result("datasets/main/manifest.json")
    assert all(entry["ready"] for section in ("sources", "tokenizers", "datasets") for entry in ready[section].values())
    assert ready["datasets"]["main"]["tokens"] == manifest["tokens"]
    assert ready["sources"]["docs"]["text_bytes"] == len("".join(TEXTS).encode())

    config["tokenizers"]["own"]["train"]["vocab_size"] = 320
    project.configure(config)
    cause = "tokenizer `own`: vocab_size 300 → 320"
    assert tokenonce(project, "status").count(f"because {cause}") == 3
    project.settle(until="pretokenize")
    later = status(project)
    assert later["tokenizers"]["own"]["ready"] and later["datasets"]["main"]["why"] == [cause]
    assert later["sources"]["docs"]["will_run"] == {"pretokenize": len(manifest["shards"])}

    (project.folder / "data/a.jsonl").touch()
    assert "data/a.jsonl is new or touched" in tokenonce(project, "status")


def test_inspect_traces_documents_to_their_file_and_line(project):
    config = project.small_corpus()
    project.write("data/a.jsonl", '{"text": "first"}\n\n{"text": " "}\n{"text": "red \\u001b[31m text"}\n')
    project.write("book.txt", "\n\n\n".join(TEXTS))
    config["sources"] = {
        "docs": {"path": "data", "clean": "none"},
        "book": {"path": "book.txt", "split_by": "paragraph"},
    }
    config["datasets"]["main"]["sources"] = ["docs", "book"]
    project.configure(config)
    project.settle("prepared", "datasets/main/manifest.json")

    summary = json.loads(tokenonce(project, "inspect", "main", "--json"))
    lengths = sorted(map(len, project.documents()))
    assert summary["documents"] == 202 == sum(row["documents"] for row in summary["lengths"]["histogram"])
    assert [summary["lengths"][name] for name in ("min", "p50", "max")] == [lengths[0], lengths[100], lengths[-1]]
    assert "Source docs: 3 read = 2 kept + 1 dropped" in tokenonce(project, "inspect")
    assert "[docs] empty: data/a.jsonl, line 3" in tokenonce(project, "inspect", "--dropped")

    shown = tokenonce(project, "inspect", "results/datasets/main", "--document", "1")
    assert "data/a.jsonl, line 4" in shown and "red \\x1b[31m text" in shown
    last = json.loads(tokenonce(project, "inspect", "main", "--document", "201", "--json"))
    assert (last["file"], last["line"], last["text"]) == ("book.txt", 1 + 3 * 199, TEXTS[-1] + END)
    assert "there are 202" in tokenonce(project, "inspect", "main", "--document", "202", ok=False)
    assert "did you mean 'main'?" in tokenonce(project, "inspect", "mian", ok=False)


def test_verify_names_a_flipped_bit_and_sets_it_aside_for_repair(project):
    project.configure(project.small_corpus())
    project.settle("prepared", "datasets/main/manifest.json")
    assert "0 damaged" in tokenonce(project, "verify")
    shard = (
        project.folder / "results/datasets/main" / project.result("datasets/main/manifest.json")["shards"][1]["path"]
    )
    data = bytearray(shard.read_bytes())
    data[-3] ^= 1
    shard.write_bytes(data)
    assert "source 'docs', the 'small' shard of piece 2 of data/a.jsonl" in tokenonce(project, "verify", ok=False)
    before = project.made("shard")
    tokenonce(project, "verify", "--set-aside")
    project.settle("prepared", "datasets/main/manifest.json")
    assert len(project.made("shard").items() - before.items()) == 1
    assert "0 damaged" in tokenonce(project, "verify")
    assert project.documents() == reference_ids(TEXTS)


def test_gc_deletes_only_when_told_and_only_what_no_project_needs(tmp_path):
    one, two, store = Project(tmp_path / "one"), Project(tmp_path / "two"), tmp_path / "store"
    for project in (one, two):
        project.configure({**project.small_corpus(), "store": "../store"})
        project.settle()
    old_shards = one.made("shard", store)
    one.write_jsonl("data/a.jsonl", [text.upper() for text in TEXTS])
    one.settle()
    leftover = one.write(f"../store/tmp/{'0' * 32}", "x")
    not_ours = [one.write(f"../store/{folder}/thesis/notes", "x") for folder in ("tmp", "runs", "objects")]
    abandoned, live = (one.write(f"../store/runs/{digit * 64}/log.jsonl", "x").parent for digit in "12")

    assert "Nothing was deleted" in tokenonce(one, "gc")
    assert leftover.exists()
    with claimed(live):
        tokenonce(one, "gc", "--delete")
    assert live.exists() and not abandoned.exists() and not leftover.exists()
    assert all(path.exists() for path in not_ours)
    assert not two.settle()
    assert two.documents() == reference_ids(TEXTS)

    shutil.rmtree(two.folder)
    assert "kept until --forget" in tokenonce(one, "gc", "--delete")
    assert old_shards.items() <= one.made("shard", store).items()
    tokenonce(one, "gc", "--delete", "--forget", str(two.folder))
    assert not old_shards.keys() & one.made("shard", store).keys()
    assert not one.settle()
    assert "0 damaged" in tokenonce(one, "verify")
    assert "All that the store holds is needed" in tokenonce(one, "gc")


@pytest.mark.parametrize("age, survives", [(0, True), (3600, False)])
def test_gc_spares_what_an_unfinished_project_may_be_writing(project, age, survives):
    project.configure(project.small_corpus())
    project.write("data/b.jsonl", "{broken")
    project.snakemake(ok=False)
    draft = project.write(f"store/tmp/{'0' * 32}", "x")
    os.utime(draft, (draft.stat().st_mtime - age,) * 2)
    assert "unfinished" in tokenonce(project, "gc", "--delete")
    assert draft.exists() == survives


def test_status_of_an_empty_config_says_so(project):
    project.write("mine.yaml", "# to be written\n")
    assert tokenonce(project, "status") == "The config names no source, tokenizer, task, dataset or run.\n"
