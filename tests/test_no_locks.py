"""Every stage and command works where no file can be locked."""

import fcntl
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from project import prose, small_tokenizer_json
from web_server import Server

from tokenonce.cli import COMMANDS
from tokenonce.job.stages import STAGES

HERE = Path(__file__).parent


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_nothing_needs_a_lock(project, tmp_path):
    subprocess.run(["cc", "-shared", "-fPIC", HERE / "no_locks.c", "-o", tmp_path / "no_locks.so", "-ldl"], check=True)
    with Server() as server:
        commit = server.publish("me/model", {"tokenizer.json": small_tokenizer_json()}, "model")
        serve_the_hubs_own_client(server, commit)
        url = server.add("/web.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in prose(12)).encode())
        project.env |= {"LD_PRELOAD": str(tmp_path / "no_locks.so"), "HF_ENDPOINT": server.url}
        project.env |= {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1"}
        project.run([sys.executable, __file__, url])
        assert "dedup" in project.run(project.snakemake_command("-R", "dedup")).jobs


def serve_the_hubs_own_client(server, commit):
    """`inspect` uses it, and it asks for more than our downloads do."""

    class Handler(server.RequestHandlerClass):
        def do_HEAD(self):
            size = len(self.server.files[self.path])
            self._send(200, {"X-Repo-Commit": commit, "ETag": '"1"', "Content-Length": size}, b"")

    server.RequestHandlerClass = Handler
    server.add("/api/models/me/model/revision/main", json.dumps({"id": "me/model", "sha": commit}))
    server.trees[f"/api/models/me/model/tree/{commit}"][1]["lfs"]["pointerSize"] = 1


def use_everything(url):
    from inprocess import GPT2, small_run
    from results_kit import Results
    from scores_kit import save_classifier
    from tuning_kit import preference_run, save_base

    with open(__file__) as file:
        for lock in (fcntl.flock, fcntl.lockf):
            with pytest.raises(OSError, match="not implemented"):
                lock(file, fcntl.LOCK_SH)
    lab = Results(Path.cwd(), documents=12)
    lab.write_jsonl("quiz.jsonl", ["Nothing here is in the corpus, though it has words enough to be looked for."])
    lab.config["sources"]["web"] = {"url": url, "keep": ["tokens"]}
    lab.config["sources"]["page"] = {"path": lab.write("page.html", f"<html><p>{prose(1, 7)[0]}</p></html>").name}
    save_classifier(lab.folder / "judge", labels=["edu"])
    lab.config["sources"]["docs"]["scores"] = {"prose": {"filter": "fineweb"}, "edu": {"classifier": "judge"}}
    lab.config["tokenizers"] |= {"own": {"train": {"sources": ["web"], "vocab_size": 300}}, "hub": {"hub": "me/model"}}
    lab.config["tasks"] = {"quiz": {"type": "last_word", "path": "quiz.jsonl"}}
    question = {"question": "Sky?", "choices": {"text": ["red", "blue"], "label": ["A", "B"]}, "answerKey": "B"}
    lab.config["tasks"]["arc"] = {
        "harness": "arc_easy",
        "splits": {"test": lab.write("arc.jsonl", json.dumps(question)).name},
    }
    lab.config["datasets"]["main"] |= {"sources": ["docs", "web", "page"], "tokenizer": "own", "dedup": "near"}
    lab.config["datasets"]["main"] |= {"decontaminate": ["quiz"], "export": ["nanogpt", "huggingface"]}
    new = {"model": GPT2, "dataset": "main", "evaluate": ["quiz", "arc"]}
    save_base(lab.folder / "base")
    pairs = lab.write("pairs.jsonl", json.dumps({"prompt": "Sky?", "good": "Blue.", "bad": "Red."}))
    lab.config["sources"]["pairs"] = {"path": pairs.name, "messages": "prompt", "chosen": "good", "rejected": "bad"}
    lab.config["tokenizers"]["base"] = {"path": "base"}
    lab.config["datasets"]["pairs"] = {"sources": ["pairs"], "tokenizer": "base"}
    ran = lab.make(first=small_run(steps=1), new=new, liked=preference_run(steps=1, batch_size=1))
    assert set(ran) == set(STAGES) - {"recheck"}  # which needs an earlier release's pieces

    config = ["--configfile", "mine.yaml"]
    commands = [
        ["status", *config],
        ["estimate", *config],
        ["inspect", "main", *config],
        ["inspect", "results/datasets/main/export/nanogpt", "--tokenizer", "me/model"],
        ["trace", "first", "--step", "1", *config],
        ["generate", "first", "The", *config],
        ["update", "hub", *config],
        ["verify", *config],
        ["gc", "--delete", *config],
        ["init", "other"],
    ]
    for command in commands:
        lab.tokenonce(*command)
    assert {command[0] for command in commands} == set(COMMANDS) - {"doctor"}  # which would ask this machine's Slurm


if __name__ == "__main__":
    use_everything(sys.argv[1])
