"""The supervisor on a real Slurm, with a stand-in for training."""

import json
import os
import shlex
import shutil
import signal
import sys
import uuid
from pathlib import Path

import pytest

from tokenonce.config.cluster import GpuQueue
from tokenonce.job.events import EventReader
from tokenonce.slurm.request import resources
from tokenonce.store.claim import is_claimed

pytestmark = pytest.mark.xdist_group("slurm")

STAND_IN = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in.py"))])
IMPATIENT = """
import runpy
from tokenonce.slurm import follow, jobs
jobs.RETRY_SECONDS, follow.LINGER_SECONDS = 0.1, 4
runpy.run_module("tokenonce.slurm", run_name="__main__")
"""
KEY = "a" * 64


@pytest.fixture
def project(slurm, tmp_path):
    with slurm.project(tmp_path / "it's my project", seconds=90) as project:
        yield project


def supervisor(project, plan, stage="train", keys=(KEY,), force=False, name="small", request=None, **queue):
    queue = GpuQueue(**{"partition": "gpu", "python": STAND_IN, "device": "cpu", "runtime": 10} | queue)
    job = {
        "version": 1,
        "subject": f"run '{name}'",
        "store": str(project.folder / "store"),
        "ledger": str(project.folder / "ledger"),
        "settings": {"plan": plan},
        "items": [{"key": key} for key in keys],
        "force": force,
        "queue": queue.as_json(),
    }
    path = project.write(f"jobs/{uuid.uuid4().hex}.json", json.dumps(job))
    return [sys.executable, "-c", IMPATIENT, stage, path, json.dumps(resources(queue) | (request or {}))]


def training(slurm, project, **options):
    process = project.start(supervisor(project, "wait", **options))
    slurm.until((project.folder / "started").exists)
    return process


def read_until(process, words):
    seen = ""
    while words not in seen:
        seen += (line := process.stdout.readline())
        assert line, seen
    return seen


def finish(project, process):
    project.write("go", "")
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, output
    return output


def errors(project):
    events = (event for path in project.folder.glob("jobs/*.events") for event in EventReader(path).read())
    return "".join(f"tokenonce: {event['error']}\n" for event in events if "error" in event)


def submitted(project):
    return len(list(project.folder.glob(".tokenonce/slurm/*/*_submission.sh")))


def test_ranks_know_their_place_and_done_work_is_not_submitted_unless_forced(slurm, project):
    project.env |= {"SBATCH_PARTITION": "cpu", "SLURM_CPUS_PER_TASK": "9", "MKL_NUM_THREADS": "1"}
    options = {"cpus": 2, "setup": ("export A=$RANK",), "wrap": "env B=wrapped", "extra": ("--export=ALL,C=extra",)}
    output = project.run(supervisor(project, "finish", request={"nodes": 2, "gpus_per_node": 2}, **options)).output
    assert "] training" in output
    ranks = [json.loads((project.folder / f"rank-{rank}.json").read_text()) for rank in range(4)]
    places = [(rank["host"], rank["LOCAL_RANK"], rank["A"]) for rank in ranks]
    assert places == [("g1", "0", "0"), ("g1", "1", "1"), ("g2", "0", "2"), ("g2", "1", "3")]
    shared = {"WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "g1", "MASTER_PORT": ranks[0]["MASTER_PORT"]}
    shared |= {"TOKENONCE_THREADS": "2", "TOKENONCE_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": "0,1"}
    for rank in ranks:
        assert rank.items() >= (shared | {"B": "wrapped", "C": "extra"}).items()
        assert "MKL_NUM_THREADS" not in rank
    assert ranks[0]["SLURM_JOB_NAME"].startswith("train-small-")

    project.run(supervisor(project, "finish"))
    assert submitted(project) == 1
    project.run(supervisor(project, "finish", force=True))
    assert submitted(project) == 2


def test_evaluation_takes_one_gpu_and_resubmits_only_what_is_left(project):
    keys, request = ["b" * 64, "c" * 64], {"nodes": 2, "gpus_per_node": 4}
    project.run(supervisor(project, "one score a job", "evaluate", keys, force=True, request=request))
    assert set(project.made("score")) == set(keys) and submitted(project) == 2
    rank = json.loads((project.folder / "rank-0.json").read_text())
    assert (rank["WORLD_SIZE"], rank["CUDA_VISIBLE_DEVICES"]) == ("1", "0")


@pytest.mark.parametrize(
    ("plan", "options", "jobs", "words"),
    [
        ("error", {"gpus_per_node": 2}, 1, ["tokenonce: run 'small': the loss is not finite\n"]),
        ("crash", {"gpus_per_node": 2}, 1, ["rank 1 was killed (SIGKILL)", "last words of rank 1"]),
        ("stall", {}, 2, ["2 Slurm jobs in a row made no progress", "Raise `runtime`"]),
        ("finish", {"setup": ("no-such-module load", "true")}, 1, ["setup line that failed: no-such-module load"]),
        ("finish", {"partition": "gpus"}, 0, ["Slurm refused the job", "invalid partition"]),
        ("finish", {"runtime": 1200}, 1, ["would never start", "Lower `runtime`"]),
    ],
)
def test_a_real_failure_stops_with_its_cause(slurm, project, plan, options, jobs, words):
    project.run(supervisor(project, plan, **options), ok=False)
    assert [errors(project).count(phrase) for phrase in words] == [1] * len(words), errors(project)
    assert submitted(project) == jobs
    slurm.until(lambda: not slurm.queue(project), 30)


def test_a_restarted_coordinator_adopts_the_live_job_even_after_a_rename(slurm, project):
    with training(slurm, project) as first:
        os.killpg(first.pid, signal.SIGKILL)
    assert is_claimed(project.folder / "store/runs" / KEY)
    second = project.start(supervisor(project, "wait", name="renamed"))
    read_until(second, "adopted the live Slurm job")
    finish(project, second)
    assert submitted(project) == 1


def test_a_waiting_job_keeps_its_claim_and_file_without_a_coordinator(slurm, project):
    with project.start(supervisor(project, "finish", extra=("--hold",))) as first:
        read_until(first, "is waiting (JobHeld")
        os.killpg(first.pid, signal.SIGTERM)
        assert "lives on" in first.stdout.read()
    for path in project.folder.glob("jobs/*"):
        path.unlink()
    asking = f"from tokenonce.store.claim import *; print(is_claimed(Path('store/runs/{KEY}')))"
    assert project.run([sys.executable, "-c", asking]).output == "True\n"
    slurm.run("scontrol", "release", *slurm.queue(project))
    slurm.until(lambda: not slurm.queue(project))
    assert set(project.made("run")) == {KEY}
    assert project.run([sys.executable, "-c", asking]).output == "False\n"


def test_a_silent_controller_does_not_mean_that_the_job_is_gone(slurm, project):
    real = shutil.which("squeue")
    project.write("bin/squeue", f'#!/bin/sh\nrm down 2>/dev/null && exit 1\nexec {real} "$@"\n').chmod(0o755)
    project.env["PATH"] = f"{project.folder / 'bin'}:{project.env['PATH']}"
    process = training(slurm, project)
    project.write("down", "")
    read_until(process, "Slurm does not answer")
    finish(project, process)
    assert submitted(project) == 1


@pytest.mark.parametrize("by", ["Ctrl-C", "scancel"])
def test_a_job_that_a_person_cancels_checkpoints_and_stays_cancelled(slurm, project, by):
    process = training(slurm, project)
    if by == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
    else:
        slurm.run("scancel", *slurm.queue(project))
    output, _ = process.communicate(timeout=120)
    assert process.returncode and "cancelled" in output and "Traceback" not in output
    slurm.until(lambda: not slurm.queue(project), 30)
    assert (project.folder / "store/runs" / KEY / "progress.json").exists()
    assert submitted(project) == 1


def test_the_warning_signal_reaches_python_under_a_wrapper(slurm, project):
    process = training(slurm, project, gpus_per_node=2, wrap="""sh -c '"$@"; exit $?' sh""")
    slurm.run("scancel", "--signal=USR2", *slurm.queue(project))
    read_until(process, "reached its time limit")
    assert (project.folder / "store/runs" / KEY / "progress.json").exists()
    finish(project, process)
    assert submitted(project) == 2


def test_a_job_that_hangs_after_its_work_is_done_gives_back_its_gpus(slurm, project):
    assert "has not ended; cancelling it" in project.run(supervisor(project, "linger")).output
    assert not slurm.queue(project)
