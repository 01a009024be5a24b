import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from tokenonce.config.errors import UserError
from tokenonce.store import claim
from tokenonce.store.claim import claim_for_job, claimed, is_claimed

HOLD = """
import pathlib, sys, time
from tokenonce.store import claim
claim.HEARTBEAT_SECONDS = 0.05
with claim.claimed(pathlib.Path(sys.argv[1])):
    print(flush=True)
    time.sleep(60)
"""


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(claim, "POLL_SECONDS", 0.002)
    monkeypatch.setattr(claim, "SLURM_POLL_SECONDS", 0.01)


@pytest.fixture
def holder(tmp_path):
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], stdout=-1, stderr=-1, text=True) as process:
        process.stdout.readline()
        yield process
        process.kill()


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def age(path):
    os.utime(path, (time.time() - claim.STALE_SECONDS - 1,) * 2)


def fake_squeue(folder, monkeypatch, script):
    (folder / "squeue").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


def test_contenders_take_turns_and_leave_one_file(tmp_path):
    inside, seen = [], []

    def contend():
        for _ in range(15):
            with claimed(tmp_path):
                inside.append(None)
                time.sleep(0.001)
                seen.append(len(inside))
                inside.pop()

    threads = [threading.Thread(target=contend) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [1] * 90
    assert len(list(tmp_path.iterdir())) == 1 and not is_claimed(tmp_path)


def test_a_waiter_says_whom_it_waits_for_and_takes_over_from_the_dead_at_once(tmp_path, holder):
    assert is_claimed(tmp_path)
    threading.Timer(0.3, holder.kill).start()
    said = []
    with claimed(tmp_path, said.append):
        assert holder.wait(5) == -signal.SIGKILL
    assert len(said) == 1 and f"(process {holder.pid})" in said[0]


def test_a_claim_from_another_host_counts_until_it_is_stale(tmp_path, holder):
    holder.kill()
    holder.wait()
    edit(tmp_path / ".claim-1", host="elsewhere")
    assert is_claimed(tmp_path)
    age(tmp_path / ".claim-1")
    assert not is_claimed(tmp_path)


def test_the_heartbeat_keeps_a_claim_fresh(tmp_path, holder):
    age(tmp_path / ".claim-1")
    deadline = time.monotonic() + 20
    while not is_claimed(tmp_path):
        assert time.monotonic() < deadline


def test_a_suspended_holder_stops_when_it_finds_itself_replaced(tmp_path, holder):
    holder.send_signal(signal.SIGSTOP)
    os.waitpid(holder.pid, os.WUNTRACED)
    age(tmp_path / ".claim-1")
    with claimed(tmp_path):
        holder.send_signal(signal.SIGCONT)
        assert holder.wait(20) == 1
    assert "took over" in holder.stderr.read()


def test_a_claim_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / ".claim-1").write_text('{"version": 99}')
    with pytest.raises(UserError, match="Upgrade"):
        is_claimed(tmp_path)


@pytest.mark.parametrize(("squeue", "expected"), [("echo 12", True), ("exit 1", True), ("true", False)])
def test_a_jobs_claim_counts_until_slurm_says_that_it_is_over(tmp_path, monkeypatch, squeue, expected):
    fake_squeue(tmp_path, monkeypatch, squeue)
    claim_for_job(tmp_path, "train-small")
    assert is_claimed(tmp_path) == expected


def test_a_job_that_slurm_hides_from_us_counts_by_its_heartbeat(tmp_path, monkeypatch):
    heartbeat = claim_for_job(tmp_path, "train-small")
    edit(tmp_path / ".claim-job", user="someone else")
    age(tmp_path / ".claim-job")
    shell = subprocess.Popen(["bash", "-c", heartbeat + "\nwait"], start_new_session=True)
    fake_squeue(tmp_path, monkeypatch, "true")
    deadline = time.monotonic() + 20
    while not is_claimed(tmp_path) and time.monotonic() < deadline:
        pass
    os.killpg(shell.pid, signal.SIGKILL)
    shell.wait()
    assert is_claimed(tmp_path)
    age(tmp_path / ".claim-job")
    assert not is_claimed(tmp_path)


def test_a_writer_waits_for_a_live_job(tmp_path, monkeypatch, capsys):
    claim_for_job(tmp_path, "train-small")
    fake_squeue(tmp_path, monkeypatch, f"[ -e '{tmp_path}/over' ] || echo 12")
    threading.Timer(0.5, (tmp_path / "over").touch).start()
    with claimed(tmp_path):
        assert (tmp_path / "over").exists()
