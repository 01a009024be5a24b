"""`trace --step` against the batches that training really took, and `trace --text` against the same batches."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import pytest
from inprocess import Lab, masked_run, small_run
from project import END, prose
from steps_kit import wsd
from trace_kit import fed, recording, rows_of, traced

from tokenonce.config.errors import UserError
from tokenonce.job.launch import _environments
from tokenonce.stages.train.learner import Learner

SMALL = {"steps": 5, "batch_size": 5, "sequence_length": 48}
PACKINGS = ["packed", "isolated", "documents"]
# One rank of each of several jobs, so that torch is imported once. Each argument is a port and a job's file.
RANK = """
import os, pickle, sys
from pathlib import Path
from trace_kit import recording
from tokenonce.job.runner import run_stage

with recording() as taken:
    for os.environ["MASTER_PORT"], job in (argument.split(":") for argument in sys.argv[1:]):
        assert not run_stage("train", Path(job))
Path(f"rank-{os.environ['RANK']}.pickle").write_bytes(pickle.dumps(taken))
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """`few` is so small that it repeats within a few steps, and `book` is one document, which is divided."""
    lab = Lab(tmp_path_factory.mktemp("lab"), documents=14)
    lab.write_jsonl("few.jsonl", [f"Line <{n}> of few, «é{n}»." for n in (*range(9), 2, 3)])
    lab.write_jsonl("book.jsonl", [" ".join(f"{text[:150]} <{n}>" for n, text in enumerate(prose(6, seed=5)))])
    lab.config["sources"] |= {name: {"path": f"{name}.jsonl", "clean": "none"} for name in ("few", "book")}
    data = {"tokenizer": "small", "validation": 0.2, "dedup": "exact"}
    lab.config["datasets"] |= {
        "main": {"sources": ["docs", "few", "book"], **data},
        "mixed": {"sources": {"docs": 0.35, "few": 0.45, "book": 0.2}, **data},
        "other": {"sources": {"docs": 0.3, "few": 0.7}, **data},
        "masked": {"sources": {"docs": 0.5, "few": 0.5}, **data, "tokenizer": "masked"},
    }
    return lab


def train(lab, is_masked=False, **runs):
    """Add these runs, and give the rows of each step that this takes."""
    with recording() as taken:
        lab.make(**runs)
    return [fed(batches, is_masked) for batches in taken]


def check_both_ways(lab, name, steps):
    """Gives the run's documents, step by step."""
    found = [traced(lab, name, "--step", number + 1)["documents"] for number in range(len(steps))]
    assert list(map(rows_of, found)) == steps
    assert [line["step"] for line in lab.log(name)] == list(range(1, len(steps) + 1))
    for seen in (seen for documents in found for seen in documents):
        lines = (lab.folder / seen["file"]).read_text().splitlines()
        assert seen["text"] in json.loads(lines[seen["line"] - 1])["text"]
    # A phrase of one character lies in one token, so a step saw it if its text holds it.
    for phrase in "<3":
        wanted = {}
        for number, documents in enumerate(found, 1):
            for seen in (seen for seen in documents if phrase in seen["text"]):
                wanted.setdefault((seen["file"], seen["line"]), set()).add(number)
        matches = traced(lab, name, "--text", phrase)["matches"]
        assert {(m["file"], m["line"]): m["steps"] for m in matches if m["steps"]} == {
            place: sorted(numbers) for place, numbers in wanted.items()
        }
    return found


@pytest.mark.parametrize("dataset", ["main", "mixed"])
@pytest.mark.parametrize("packing", PACKINGS)
def test_each_step_is_the_batch_that_was_taken(lab, packing, dataset):
    run = small_run(**SMALL, packing=packing, seed=2, execution={"micro_batch_size": 2}) | {"dataset": dataset}
    found = check_both_ways(lab, "a", train(lab, a=run))
    if dataset == "mixed":
        firsts = [seen["line"] for step in found for seen in step if (seen["source"], seen["start"]) == ("few", 0)]
        assert len(firsts) > len(set(firsts))  # it was repeated


@pytest.mark.parametrize("packing", ["packed", "documents"])
def test_a_masked_run_is_traced_to_the_text_under_its_masks(lab, packing):
    check_both_ways(lab, "a", train(lab, is_masked=True, a=masked_run(**SMALL, packing=packing)))


def test_two_ranks_take_the_sequences_in_turn(lab):
    common = {"dataset": "mixed", "resources": {"gpus_per_node": 2}}
    runs, jobs = {packing: small_run(**SMALL, packing=packing, seed=9) | common for packing in PACKINGS}, []
    for name, run in runs.items():
        job = shutil.copy(lab.make(until="train", **{name: run}), lab.folder / f"{name}.json")
        jobs.append(f"{(environments := _environments('cpu', 2, 2))[0]['MASTER_PORT']}:{job}")
    shared = {**lab.env, "PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": ""}
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, *jobs], cwd=lab.folder, env=shared | own) for own in environments
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    lab.configure(lab.config | {"runs": runs})
    steps = [rows_of(traced(lab, name, "--step", step)["documents"]) for name in runs for step in range(1, 6)]
    for rank in (0, 1):
        taken = pickle.loads((lab.folder / f"rank-{rank}.pickle").read_bytes())
        assert list(map(fed, taken)) == [rows[rank::2] for rows in steps]


@pytest.mark.parametrize("packing", ["packed", "documents"])
def test_runs_that_continue_others_go_on_in_their_order(lab, packing):
    def branch(run, step=None, dataset=None, **settings):
        train = {"continue": True, "steps": 3, **settings}
        return {"model": {"run": run, "step": step}, "dataset": dataset, "train": train, "execution": {"log_every": 1}}

    runs = {
        "a": wsd(5, batch_size=3, sequence_length=48, packing=packing) | {"dataset": "mixed"},
        "b": branch("a", 3, batch_size=4),
        "c": branch("b", dataset="other"),
        "d": branch("c", 2),
        "e": branch("d", seed=1),
    }
    lab.config["runs"], taken = runs, {}
    for name in runs:
        with recording() as batches:
            lab.settle(f"runs/{name}/model")
        taken[name] = list(map(fed, batches))
    found = {name: check_both_ways(lab, name, steps) for name, steps in taken.items()}
    wanted = {}
    for name, last in {"a": 3, "b": 3, "c": 2, "d": 3}.items():
        for step, documents in enumerate(found[name][:last], 1):
            for seen in (seen for seen in documents if "<" in seen["text"]):
                wanted.setdefault((seen["file"], seen["line"]), {}).setdefault(name, {})[step] = None
    matches = traced(lab, "e", "--text", "<")["matches"]
    assert {(m["file"], m["line"]): m["earlier_steps"] for m in matches if m["earlier_steps"]} == {
        place: {name: list(steps) for name, steps in of_runs.items()} for place, of_runs in wanted.items()
    }


def test_shared_steps_belong_to_each_run_and_a_snapshot_has_seen_only_its_own(lab):
    runs = {"short": wsd(5, seed=4) | {"dataset": "mixed"}, "long": wsd(10, seed=4) | {"dataset": "mixed"}}
    steps = train(lab, **runs)
    assert len(steps) == 11
    check_both_ways(lab, "short", [*steps[:4], rows_of(traced(lab, "long", "--step", 5)["documents"])])
    assert all(rows_of(traced(lab, "long", "--step", step)["documents"]) in steps for step in range(1, 11))

    anew = small_run({"run": "long", "step": 4}, steps=2, seed=5, sequence_length=16) | {"dataset": "other"}
    check_both_ways(lab, "anew", train(lab, **runs, anew=anew, mean={"model": {"average": ["short", "long"]}}))
    of = {name: traced(lab, name, "--text", "e")["matches"] for name in ("long", "anew", "mean")}

    def seen(matches, steps_of):
        return {(m["file"], m["line"], step) for m in matches for step in steps_of(m)}

    whole = seen(of["long"], lambda match: match["steps"])
    assert seen(of["mean"], lambda match: match["earlier_steps"].get("long", [])) == whole
    assert seen(of["anew"], lambda match: match["earlier_steps"].get("long", [])) == {s for s in whole if s[2] <= 4}
    assert "short, long" in lab.tokenonce("trace", "mean", "--step", 1, "--configfile", "mine.yaml", ok=False).output


def test_a_run_that_failed_is_traced_without_its_gate_and_without_torch(lab, monkeypatch):
    def diverge(learner, step, loss, norm):
        if step == 4:
            raise UserError("the loss is NaN")

    monkeypatch.setattr(Learner, "check_step", diverge)
    with recording() as taken, pytest.raises(UserError, match="NaN"):
        lab.make(a=small_run(epochs=1, packing="documents", seed=7) | {"dataset": "mixed"})
    shutil.rmtree(lab.folder / "store/records/gate")
    code = "import sys; from tokenonce.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code, "trace", "a", "--step", "4", "--json", "--configfile", "mine.yaml"]
    answer = json.loads(subprocess.run(command, cwd=lab.folder, check=True, capture_output=True).stdout)
    assert rows_of(answer["documents"]) == fed(taken[3]) and "at least step 3 of" in answer["notes"][0]
    assert not any(END in seen["text"] for seen in answer["documents"])
