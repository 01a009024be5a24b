"""Snakemake's own flags, and mistakes in the config, as a user meets them."""

import hashlib
import shutil

import numpy as np
from project import prose, reference_ids


def test_a_dry_run_shows_every_stage_and_writes_nothing(project):
    config = project.small_corpus()
    train = {"steps": 2, "sequence_length": 16, "batch_size": 2}
    project.configure({**config, "runs": {"tiny": {"dataset": "main", "model": {"type": "gpt2"}, "train": train}}})
    jobs = project.snakemake("-n").planned
    assert all(jobs[rule] for rule in ("download", "clean", "pretokenize", "gate", "train", "evaluate"))
    assert not {"store", "results", ".tokenonce"} & {path.name for path in project.folder.iterdir()}
    assert not {"train", "evaluate"} & set(project.snakemake("prepare", "-n").planned)
    assert set(project.snakemake("-n", "--until", "clean").planned) == {"download", "cut", "clean", "total"}
    assert not {"train", "evaluate"} & set(project.snakemake("-n", "--omit-from", "train").planned)


def test_stopping_early_and_asking_for_one_result(project):
    config = project.small_corpus()
    project.write_jsonl("more.jsonl", prose(20, seed=1))
    config["sources"]["more"] = {"path": "more.jsonl"}
    config["datasets"]["more"] = {"sources": "more", "tokenizer": "small"}
    project.configure(config)

    project.snakemake("--until", "clean")
    assert project.made("clean") and not project.made("shard")
    outcome = project.snakemake("results/datasets/more/manifest.json")
    assert not outcome.jobs["clean"]
    assert len(project.made("shard")) == len(project.result("datasets/more/manifest.json")["shards"])
    assert not (project.folder / "results/datasets/main").exists()
    project.snakemake("--omit-from", "assemble")
    assert len(project.made("dataset")) == 1 < len(project.made("shard"))
    mistaken = project.snakemake("results/datasets/mian/manifest.json", ok=False)
    assert "did you mean 'results/datasets/main/manifest.json'?" in mistaken.output

    project.snakemake("prepare")
    manifest = project.result("datasets/main/manifest.json")
    expected = reference_ids(prose(200))
    assert (manifest["version"], manifest["documents"], manifest["tokens"]) == (1, 200, sum(map(len, expected)))
    paths = [project.folder / "results/datasets/main" / shard["path"] for shard in manifest["shards"]]
    assert (
        np.concatenate([np.load(path, mmap_mode="r") for path in paths]).tolist() == np.concatenate(expected).tolist()
    )
    assert [shard["sha256"] for shard in manifest["shards"]] == [
        hashlib.sha256(p.read_bytes()).hexdigest() for p in paths
    ]

    shards = project.made("shard")
    project.snakemake("--delete-all-output")
    assert not (project.folder / "results/datasets/main/manifest.json").exists()
    assert all(path.exists() for path in paths)
    project.snakemake("prepare")
    assert project.made("shard") == shards and project.result("datasets/main/manifest.json") == manifest


def test_a_mistake_is_one_line_before_any_job(project):
    project.configure("sources:\n  docs:\n    path: data\n    text_feild: body\n")
    outcome = project.snakemake(ok=False)
    assert "tokenonce: mine.yaml:4: sources.docs.text_feild: unknown key; did you mean 'text_field'?" in outcome.output
    project.write("data/news.jsonl", "")
    project.configure("sources: {docs: {path: data/new.jsonl}}")
    outcome = project.snakemake(ok=False)
    assert "no file matches data/new.jsonl" in outcome.output and "did you mean 'news.jsonl'?" in outcome.output
    assert not (project.folder / "results").exists()


def test_a_failed_job_leaves_its_cause_last_on_the_terminal(project):
    project.configure(project.small_corpus())
    project.write("data/b.jsonl", '{"text": "fine"}\n{"text": broken\n')
    last = [line for line in project.snakemake(ok=False).output.splitlines() if line][-6:]
    assert any("source 'docs'" in line and "data/b.jsonl" in line and "line 2" in line for line in last), last


def test_forcing_a_result_writes_it_again_and_does_no_other_work(trained):
    paths = [trained.folder / "results" / name for name in ("runs/a/metrics.json", "runs/a/log.jsonl")]
    inodes = [path.stat().st_ino for path in paths]
    paths[0].write_text("edited by hand")
    assert not trained.snakemake("results/runs/a/metrics.json", "--force").jobs
    assert trained.validation("a") and paths[1].stat().st_ino == inodes[1]


def test_touch_makes_no_stale_result_current(trained):
    trained.write_jsonl("data/a.jsonl", prose(61))
    shutil.rmtree(trained.folder / "results/datasets/main/export/huggingface", ignore_errors=True)
    for flags in ([], ["--forceall"]):
        assert not trained.snakemake("--touch", *flags).jobs
    assert trained.snakemake("-n").planned.keys() >= {"pretokenize", "export", "train", "result_report"}


def test_a_users_rule_stops_with_ours_and_theirs_may_be_the_stop(project):
    project.configure(project.small_corpus(20))
    project.own_workflow("""
        import tokenonce
        include: tokenonce.SNAKEFILE
        rule first:
            input: "results/datasets/main/manifest.json"
            output: touch("first")
        rule aside:
            output: touch("aside")
        rule last:
            input: "first", "aside"
            output: touch("last")
    """)

    def made():
        return {name for name in ("first", "aside", "last") if (project.folder / name).exists()}

    assert set(project.snakemake("last", "--until", "cut").jobs) == {"download", "cut"} and not made()
    assert set(project.snakemake("last", "--omit-from", "pretokenize").jobs) == {"clean"} and made() == {"aside"}
    project.snakemake("last", "--until", "first")
    assert made() == {"aside", "first"}
