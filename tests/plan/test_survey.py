import subprocess
import sys

from inprocess import Lab, small_run

PLAN = """
import sys
from pathlib import Path

from tokenonce.config.load import load
from tokenonce.plan.survey import survey

plan = survey(*load([Path("mine.yaml")], {}))
print(*(step.rule for step in plan.work))
print(*sys.modules)
"""


def test_planning_a_run_with_tasks_imports_no_large_library(tmp_path):
    lab = Lab(tmp_path, documents=12)
    lab.write_jsonl("wiki.jsonl", ["The object of a name."])
    lab.config["tasks"] = {"wiki": {"type": "perplexity", "path": "wiki.jsonl"}}
    lab.config["datasets"]["main"] |= {"dedup": "near", "decontaminate": ["wiki"]}
    lab.make(a={**small_run(), "evaluate": ["wiki"]}, until="evaluate")
    lab.config["datasets"]["main"]["export"] = ["megatron"]
    lab.configure(lab.config)
    output = subprocess.run([sys.executable, "-c", PLAN], cwd=lab.folder, check=True, capture_output=True, text=True)
    rules, modules = (set(line.split()) for line in output.stdout.splitlines())
    assert {"evaluate", "export"} <= rules
    assert modules & {"numpy", "torch", "transformers", "tokenizers", "pyarrow"} == set()
