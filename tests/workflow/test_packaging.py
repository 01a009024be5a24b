"""The demo as an installed package runs it, and the reader that docs/store-format.md prints."""

import json
import re
import subprocess
import sys

from project import CHECKOUT


def test_a_wheel_runs_the_demo_outside_the_checkout(project, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, CHECKOUT]
    subprocess.run(build, check=True, capture_output=True)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site"]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True, capture_output=True)
    project.env["PYTHONPATH"] = str(tmp_path / "site")
    where = project.run([sys.executable, "-c", "import tokenonce; print(tokenonce.SNAKEFILE)"])
    assert where.output.startswith(str(tmp_path / "site"))

    project.run(["tokenonce", "init", "."])
    assert "already holds" in project.tokenonce("init", ".", ok=False).output
    outcome = project.run(["snakemake", "--cores", "1"])
    assert len(outcome.output.splitlines()) <= 50, outcome.output
    assert re.search(r"^train small: \d+ of 300 steps, [\d.]+ steps/s, .* left, loss", outcome.output, re.M)
    assert all(outcome.jobs[stage] for stage in ("download", "clean", "pretokenize", "train", "evaluate"))
    log = [json.loads(line) for line in (project.folder / "results/runs/small/log.jsonl").read_text().splitlines()]
    assert log[0]["loss"] - 1 > max(log[-1]["loss"], project.result("runs/small/metrics.json")["validation"]["loss"])
    assert "Nothing to be done" in project.run(["snakemake", "--cores", "2"]).output


def test_the_documented_reader_agrees_with_ours(project, monkeypatch):
    config = project.small_corpus()
    project.write("book.txt", "One long document. " * 50)
    config["sources"]["book"] = {"path": "book.txt"}
    config["datasets"]["main"]["sources"] = ["book", "docs"]
    project.configure(config)
    project.settle()
    monkeypatch.chdir(project.folder)
    reader = {}
    exec(re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/store-format.md").read_text(), re.S)[1], reader)
    assert [ids.tolist() for ids in reader["training_documents"]()] == project.documents(split="train")
