"""`tokenonce init DIR`: a project folder whose rules stay in the installed package, and so are upgraded with it."""

import argparse
import shutil
from pathlib import Path

from tokenonce.checkout import CHECKOUT
from tokenonce.config.errors import UserError, some

SNAKEFILE = """\
import tokenonce


include: tokenonce.SNAKEFILE


# An included rule is never the default.
rule default:
    default_target: True
    input:
        rules.all.input,
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.folder
    written = {"Snakefile": SNAKEFILE, ".gitignore": "/store/\n/results/\n.snakemake/\n.tokenonce/\n"}
    copied = [path.relative_to(CHECKOUT) for part in ("config", "profiles") for path in (CHECKOUT / part).rglob("*.*")]
    copied = [name for name in copied if name.suffix != ".pyc"]
    if taken := [str(name) for name in ["Snakefile", *sorted(copied)] if (folder / name).exists()]:
        raise UserError(f"{folder} already holds {some(taken, 3)}. Choose another folder.")
    for name in copied:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(CHECKOUT / name, folder / name)
    for file, text in written.items():
        if not (folder / file).exists():
            (folder / file).write_text(text)
    print(f"Made {folder}. Run the demo there with `snakemake --cores 2`, then edit config/config.yaml.")
    return 0
