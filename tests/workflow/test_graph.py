"""The graph as Snakemake's users see it, and what waits for what when it runs."""

import re
from itertools import pairwise

import pytest
from inprocess import GPT2, small_run
from project import prose

from tokenonce.job.stages import STAGES
from tokenonce.plan.graph import upstream
from tokenonce.plan.results import results_of

ALLOWED_LINTS = {"Specify a conda environment or container for each rule."}  # the cluster file says where Python is


def edges(dot):
    labels = dict(re.findall(r'(\d+)\[label = "([^"]*)"', dot))
    return {(labels[start], labels[end]) for start, end in re.findall(r"(\d+) -> (\d+)", dot)}


@pytest.fixture
def everything(project):
    """A config that has a step of every stage."""
    config = project.small_corpus(20)
    config["sources"]["web"] = {"url": "http://127.0.0.1:9/a.warc.gz", "keep": ["tokens"]}
    config["sources"]["web"]["scores"] = {"edu": {"field": "edu"}, "tone": {"classifier": "some/model"}}
    config["tokenizers"]["own"] = {"train": {"sources": ["web"]}}
    config["tasks"] = {"quiz": {"type": "last_word", "url": "http://127.0.0.1:9/quiz.jsonl"}}
    config["tasks"]["arc"] = {"harness": "arc_easy"}
    config["datasets"]["both"] = {"sources": ["docs", "web"], "tokenizer": "own", "dedup": "near"}
    config["datasets"]["both"] |= {"decontaminate": ["quiz"], "export": ["nanogpt"]}
    config["datasets"]["both"]["where"] = {"tone": {"min": 0, "sources": "web"}}
    config["sources"]["pairs"] = {"url": "http://127.0.0.1:9/pairs.jsonl", "chosen": "good", "rejected": "bad"}
    config["datasets"]["pairs"] = {"sources": ["pairs"], "tokenizer": "own"}
    config["runs"] = {
        "liked": {**small_run({"run": "first"}), "dataset": "pairs", "objective": "preference"},
        "first": {**small_run(), "dataset": "both"},
        "new": {"dataset": "both", "model": GPT2},
        "mean": {**small_run({"average": ["first", "new"]}), "dataset": "both", "evaluate": ["quiz"]},
        "base": {"model": {"pretrained": "some/model"}, "evaluate": ["quiz", "arc"]},
    }
    project.configure(config)
    return project


def test_the_rules_name_every_step_that_their_own_reads_from(everything):
    with everything.inside():
        config = everything.plan().config
    expected, unseen = set(), [step for result in results_of(config).values() for step in result.steps]
    while unseen:
        step = unseen.pop()
        for earlier in upstream(config, step):
            expected.add((f"{earlier.rule} {earlier.name}", f"{step.rule} {step.name}"))
            unseen.append(earlier)
    shown, names = set(), set()
    for reason in re.findall(r"^Reason: (.*)", everything.snakemake("-n").output, re.M):
        job, *inputs = map(" ".join, re.findall(r"planned/(\w+)/([^/]+?)(?:\.as-needed|\.\dof\d)?\.done", reason))
        shown |= {(earlier, job) for earlier in inputs}
        names.add(job)
    assert shown == expected
    assert {name.split()[0] for name in names} == set(STAGES) - {"publish", "recheck"}
    assert {start for start, end in shown if end == "pretokenize docs.small"} == {"clean docs", "download small"}
    assert {start for start, end in shown if end == "sign web.both"} == {"clean web"}


def test_a_finished_project_shows_its_whole_graph_as_up_to_date(trained):
    shown = edges(trained.snakemake("--rulegraph").output)
    chain = ["cut", "clean", "pretokenize", "assemble", "gate", "train", "evaluate", "result_metrics", "result_report"]
    assert set(pairwise(chain)) | {("download", "pretokenize"), ("assemble", "export")} <= shown
    assert not {("download", "clean"), ("export", "gate"), ("read_task", "clean")} & shown

    trained.snakemake("-R", "publish")
    rows = [line.split("\t") for line in trained.snakemake("--summary").output.splitlines() if "\t" in line][1:]
    assert {"results/report.html", "results/runs/a/metrics.json"} <= {row[0] for row in rows}
    assert {tuple(row[-2:]) for row in rows} == {("ok", "no update")}
    dry_run = trained.snakemake("-n", "--workflow-profile", "none").output  # with all of Snakemake's triggers
    assert "Nothing to be done" in dry_run and "metadata" not in dry_run


def test_a_dry_run_shows_only_what_a_change_calls_for(trained):
    trained.config["tasks"]["again"] = {"type": "last_word", "path": "data/a.jsonl", "limit": 2}
    trained.config["runs"]["a"]["evaluate"].append("again")
    trained.configure(trained.config)
    assert set(trained.snakemake("-n").planned) & set(STAGES) == {"read_task", "tokenize_task", "evaluate"}


def test_lint_finds_only_what_cannot_apply(everything):
    assert set(re.findall(r"^ +\* (.*):$", everything.snakemake("--lint", ok=False).output, re.M)) == ALLOWED_LINTS


def test_one_source_never_waits_for_another(project):
    """The slow source's cleaning ends only once the other's text is tokenized and signed."""
    config = project.small_corpus(20)
    project.write_jsonl("slow.jsonl", prose(3, seed=1))
    project.write(
        "waiting.py",
        "import glob, time\n"
        "def wait(text, store):\n"
        "    for _ in range(600):\n"
        "        if all(glob.glob(f'{store}/records/{kind}/*/*.json') for kind in ('shard', 'signatures')):\n"
        "            return text\n"
        "        time.sleep(0.1)\n"
        "    raise TimeoutError\n",
    )
    step = {"function": "waiting:wait", "args": {"store": str(project.folder / "store")}}
    config["sources"]["slow"] = {"path": "slow.jsonl", "clean": {"custom": [step]}}
    config["datasets"]["main"] |= {"sources": ["slow", "docs"], "dedup": "near"}
    project.configure(config)
    order = [(entry["rule"], entry["name"]) for entry in project.snakemake("prepare").entries]
    assert order.index(("pretokenize", "docs")) < order.index(("pretokenize", "slow"))
    assert len(project.documents()) == 23
