"""The layers of docs/architecture.md."""

import ast
import subprocess
import sys

import pytest
from project import CHECKOUT

PACKAGE = CHECKOUT / "src/tokenonce"
GROUND = "errors keys files store ledger stamps stages task pool claim usercode checkout spec"
FORMATS = "arrays pieces origins words nfc dataset readers tokenizer batches model examples"
STAGES = "download clean pretokenize dedup assemble tasks export report gate train evaluate"
WIRING = "plan publish slurm upkeep"
COMMANDS = "cli __init__ __main__"
LAYER = {name: n for n, names in enumerate((GROUND, FORMATS, STAGES, WIRING, COMMANDS)) for name in names.split()}
READS_FORMAT_OF = {("evaluate", "tasks")}


def imports():
    """Pairs of a top-level module of ours and one that it imports, however lazily."""
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from ((own, f"{node.module}.{alias.name}".split(".")) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((own, alias.name.split(".")) for alias in node.names)


def test_imports_go_down_and_stages_meet_only_in_the_store():
    pairs = {
        (own, name[1]) for own, name in imports() if name[0] == "tokenonce" and name[1] not in (own, "__version__")
    }
    assert {(own, other) for own, other in pairs if LAYER[other] > LAYER[own]} == set()
    assert {pair for pair in pairs if set(pair) <= set(STAGES.split())} == READS_FORMAT_OF


def test_only_the_jobs_with_a_model_import_torch():
    assert {own for own, name in imports() if name[0] == "torch"} <= {"model", "gate", "train", "evaluate", "cli"}


@pytest.mark.parametrize(
    "modules, unwanted",
    [
        ("plan.launch plan.rounds plan.load", "torch transformers numpy pandas tokenizers huggingface_hub pyarrow"),
        ("task spec.config claim train.job", "torch numpy pydantic snakemake"),
        ("clean.cut clean.job pretokenize.job assemble.job", "torch transformers pydantic pandas pyarrow"),
    ],
)
def test_what_starts_often_imports_little(modules, unwanted):
    code = "".join(f"import tokenonce.{name}\n" for name in modules.split()) + "import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert set(unwanted.split()).isdisjoint(loaded)
