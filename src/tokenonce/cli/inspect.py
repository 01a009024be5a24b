"""`tokenonce inspect`: a dataset's counts, lengths and scores, any of its documents, and what was dropped."""

import argparse
import json
import math
import re
from collections.abc import Callable
from pathlib import Path

from tokenonce.cli import inspect_foreign
from tokenonce.cli.inspecting import dropped, scores, summary
from tokenonce.cli.inspecting.documents import Inspected, place_text
from tokenonce.cli.inspecting.examples import parts_text
from tokenonce.cli.options import add_config_options, load
from tokenonce.config.base import Json
from tokenonce.config.errors import UserError, suggest
from tokenonce.store.records import SPLITS

# Options that mean something only beside one of some others.
_NEEDS = {
    **dict.fromkeys(("count", "seed", "source"), ("dropped", "score")),
    **dict.fromkeys(("threshold", "near"), ("score",)),
    "output": ("dropped",),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", nargs="?", help="a dataset's name, folder or manifest, or another tool's token file")
    parser.add_argument("--document", type=int, metavar="N", help="decode this document, counted from 0")
    parser.add_argument("--split", choices=SPLITS, help="count and number the documents of this split only")
    parser.add_argument("--json", action="store_true", help="print JSON")
    group = parser.add_argument_group("for examples of a dataset's documents")
    group.add_argument("--dropped", nargs="?", const="", metavar="REASON", help="draw dropped documents at random")
    group.add_argument("--score", metavar="NAME", help="draw documents from both sides of this score's threshold")
    group.add_argument("--threshold", type=float, metavar="X", help="default: the dataset's `where`, or the median")
    group.add_argument("--near", type=float, metavar="X", help="draw only scores within this distance of the threshold")
    group.add_argument("--source", metavar="NAME", help="look at this source only")
    group.add_argument("--count", type=int, metavar="N", help="how many to draw")
    group.add_argument("--seed", type=int, metavar="N", help="of the draw (default: 0)")
    group.add_argument("--output", type=Path, metavar="FILE", help="write all dropped documents there, as JSON Lines")
    add_config_options(parser)
    inspect_foreign.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    if arguments.dropped and not arguments.target and _is_dataset(arguments, arguments.dropped):  # `--dropped main`
        arguments.target, arguments.dropped = arguments.dropped, ""
    manifest = _find_manifest(arguments)
    if manifest is None:
        return inspect_foreign.run(arguments)
    found, show = _look(Inspected(manifest), arguments)
    # A corpus may hold a terminal's escape sequences.
    print(
        json.dumps(found, indent=1) if arguments.json else re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", _escape, show(found))
    )
    return 0


def _check(arguments: argparse.Namespace) -> None:
    given = {name for name, value in vars(arguments).items() if value is not None}
    for option, others in _NEEDS.items():
        if option in given and given.isdisjoint(others):
            raise UserError(f"--{option} needs {' or '.join(f'--{other}' for other in others)}.")
    if "output" in given and given & {"count", "seed"}:
        raise UserError("--output writes all dropped documents, so it takes no --count or --seed. --json gives a draw.")
    for option in ("score", "dropped"):
        if option in given and (other := given & {"dropped", "document", "split"} - {option}):
            raise UserError(f"--{option} does not go with --{min(other)}. Give one of them.")
    if not math.isfinite(arguments.threshold or 0) or not (arguments.near or 0) >= 0:
        raise UserError("--threshold should be a finite number, and --near one of 0 or more.")
    if "count" in given and arguments.count < 1:
        raise UserError(f"--count should be at least 1, not {arguments.count}.")


def _look(inspected: Inspected, arguments: argparse.Namespace) -> tuple[Json, Callable[[Json], str]]:
    """What was asked for, and the function that words it."""
    sources, seed, reason = inspected.sources(arguments.source), arguments.seed or 0, arguments.dropped or None
    if arguments.document is not None:
        return inspected.document(arguments.document, arguments.split), _document_text
    if arguments.output:
        return dropped.write_dropped(inspected, sources, reason, arguments.output), dropped.written_text
    if arguments.dropped is not None:
        return dropped.draw_dropped(inspected, sources, reason, arguments.count, seed), dropped.drawn_text
    if arguments.score is not None:
        look = scores.Look(arguments.threshold, arguments.count or scores.EXAMPLES, seed, arguments.near)
        return scores.score_in_sources(inspected, sources, arguments.score, look), scores.scores_text
    return summary.summarize(inspected, arguments.split), summary.summary_text


def _is_dataset(arguments: argparse.Namespace, name: str) -> bool:
    return bool(_manifest_at(Path(name)) or _manifest_at(_datasets_folder(arguments) / name))


def _manifest_at(path: Path) -> Path | None:
    manifest = path / "manifest.json" if path.is_dir() else path
    return manifest if manifest.name == "manifest.json" and manifest.is_file() else None


def _datasets_folder(arguments: argparse.Namespace) -> Path:
    return Path(load(arguments)[0].results) / "datasets"


def _find_manifest(arguments: argparse.Namespace) -> Path | None:
    """None for what is not one of our datasets."""
    if arguments.target:
        path = Path(arguments.target)
        if manifest := _manifest_at(path):
            return manifest
        if path.is_file() or "/" in arguments.target:
            return None
    folder = _datasets_folder(arguments)
    names = sorted(path.parent.name for path in folder.glob("*/manifest.json"))
    if arguments.target in names or (arguments.target is None and len(names) == 1):
        return folder / (arguments.target or names[0]) / "manifest.json"
    if arguments.target and any(Path().glob(f"{arguments.target}*")):
        return None
    if not names:
        raise UserError(
            f"{folder} holds no dataset. Run `snakemake prepare` first, or give the project's --configfile."
        )
    raise UserError(f"name a dataset of {folder}; {suggest(arguments.target or '', names)}")


def _document_text(document: Json, /) -> str:
    about = f"Document {document['document']:,}: {document['split']}, {len(document['ids']):,} tokens"
    about += f", {document['trained']:,} of them trained" if "parts" in document else ""
    text = parts_text(document["parts"]) if "parts" in document else document["marked"]
    return f"{about}\nFrom source {document['source']}: {place_text(document)}\n\n{text}"


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
