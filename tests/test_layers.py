"""The layers of docs/architecture.md."""

import ast
import graphlib
import re
import subprocess
import sys
from functools import cache

import pytest
from project import CHECKOUT

from tokenonce.job.stages import STAGES

PACKAGE = CHECKOUT / "src/tokenonce"
LAYERS = ["checkout", "config", "store", "job", "data", "model", "stages", "plan", "slurm", "workflow", "cli"]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


@cache
def imports():
    """What each of our modules imports, however lazily."""
    paths = {module_name(path): path for path in PACKAGE.rglob("*.py")}
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                found[name] |= {module if module in paths else node.module for module in inner}
            elif isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
    return found


def pairs(depth):
    """Of the first parts of the names of our modules, and of ours that they import."""
    named = [(own.split("."), other.split(".")) for own, others in imports().items() for other in others]
    inside = [(own, other) for own, other in named if other[0] == "tokenonce" and len(own) > 1 < len(other)]
    return {(tuple(own[1 : depth + 1]), tuple(other[1 : depth + 1])) for own, other in inside}


def importers(library):
    return {own.split(".")[1] for own, others in imports().items() if library in {o.split(".")[0] for o in others}}


def test_the_package_holds_its_layers_and_nothing_else():
    assert {name.split(".")[1] for name in imports() if "." in name} == {*LAYERS, "__main__"}


def test_imports_go_down():
    across = {(own, other) for (own,), (other,) in pairs(1) if own != "__main__"}
    assert {(own, other) for own, other in across if LAYERS.index(other) > LAYERS.index(own)} == set()


def test_there_is_no_circle():
    graphlib.TopologicalSorter(imports()).prepare()


def test_stages_meet_only_in_the_store():
    assert {(own, other) for own, other in pairs(2) if own[0] == other[0] == "stages" and own != other} == set()


def test_only_models_know_torch_and_only_the_workflow_knows_snakemake():
    assert importers("torch") == {"model", "stages"}
    assert importers("snakemake") | importers("snakemake_interface_logger_plugins") == {"workflow"}


def test_each_stage_has_a_module_and_a_rule_under_its_name():
    assert {name.split(".")[2] for name in imports() if name.startswith("tokenonce.stages.")} == set(STAGES)
    rules = "".join(path.read_text() for path in (CHECKOUT / "workflow/rules").glob("*.smk"))
    assert set(re.findall(r'runs_locally\("(\w+)"\)', rules)) == set(STAGES) <= set(re.findall(r"rule (\w+):", rules))


def test_each_undocumented_use_of_snakemake_names_a_test_that_exists():
    tests = "".join(f"{path.name} {path.read_text()}" for path in (CHECKOUT / "tests").rglob("test_*.py"))
    uses = ast.parse((PACKAGE / "workflow/internals.py").read_text()).body[-1]
    for method in (node for node in uses.body if node.name != "__init__"):
        assert re.search(r"Test:.*?(test_[\w.]*\w)", ast.get_docstring(method), re.S)[1] in tests, method.name


@pytest.mark.parametrize(
    "modules, unwanted",
    [
        ("workflow.launch workflow.coordinator", "torch transformers numpy pandas tokenizers huggingface_hub pyarrow"),
        ("workflow.launch", "tokenonce.plan"),
        ("job.runner config.config store.claim stages.train.worker", "torch numpy pydantic snakemake"),
        (
            "stages.cut.worker stages.clean.worker stages.pretokenize.worker stages.assemble.worker",
            "torch transformers pydantic pandas pyarrow",
        ),
    ],
)
def test_what_starts_often_imports_little(modules, unwanted):
    code = "".join(f"import tokenonce.{name}\n" for name in modules.split()) + "import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert set(unwanted.split()).isdisjoint(loaded)
