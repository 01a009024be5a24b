"""`tokenonce trace`: from a run's step to its documents, and from a phrase or a task's item to its steps."""

import argparse
import json
import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from tokenonce.cli.options import add_config_options, load
from tokenonce.cli.tracing import wording
from tokenonce.cli.tracing.items import item_phrases
from tokenonce.cli.tracing.matches import Finder
from tokenonce.cli.tracing.runs import lineage, traced_run, unfinished_note
from tokenonce.cli.tracing.steps import documents_of
from tokenonce.config.base import Json
from tokenonce.config.errors import UserError, some, suggest
from tokenonce.plan.planner import Planner
from tokenonce.plan.survey import looking_planner
from tokenonce.store.files import FORMAT_VERSION

SHOWN, MOST_MATCHES = 50, 10_000  # on the terminal; and in JSON, where a step is given whole


class _Answer(NamedTuple):
    facts: Json
    lines: Iterable[str]
    notes: list[str | None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="a run's name")
    question = parser.add_mutually_exclusive_group(required=True)
    question.add_argument("--step", type=int, metavar="N", help="show what this step trains on, counted from 1")
    question.add_argument("--text", metavar="PHRASE", help="show the documents that hold this, and their steps")
    question.add_argument("--task", metavar="NAME", help="do the same for an --item of this task")
    parser.add_argument("--item", type=int, metavar="N", help="counted from 0, as in the run's samples")
    parser.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help=f"the most documents, or 0 for all (default: {SHOWN}; with --json, a whole step or {MOST_MATCHES:,})",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if (arguments.task is None) != (arguments.item is None):
        raise UserError("--task and --item go together, as in --task piqa --item 7.")
    if (arguments.limit or 0) < 0:
        raise UserError("--limit should be at least 1, or 0 for no limit.")
    plan = looking_planner(*load(arguments))
    if arguments.name not in plan.config.runs:
        known = suggest(arguments.name, plan.config.runs)
        raise UserError(f"there is no run '{arguments.name}' (for another config, add --configfile); {known}")
    answer = _trace_text(plan, arguments) if arguments.step is None else _trace_step(plan, arguments)
    notes = list(filter(None, answer.notes))
    if arguments.json:
        print(json.dumps({"version": FORMAT_VERSION, "run": arguments.name, **answer.facts, "notes": notes}))
    else:
        for line in (*answer.lines, *[""] * bool(notes), *(f"note: {note}" for note in notes)):
            print(wording.printable(line))
    return 0


def _trace_step(plan: Planner, arguments: argparse.Namespace) -> _Answer:
    name, step, limit = arguments.name, arguments.step, _limit(arguments, in_json=None)
    if not plan.config.runs[name].train:
        parents = plan.config.runs[name].model.parents
        cure = f" Trace a run that it starts from: {some(parents)}." if parents else ""
        raise UserError(f"run '{name}' is not trained, so it has no steps.{cure}")
    traced = traced_run(plan, name)
    documents = list(documents_of(traced, step))
    left_out = len(documents) - len(documents[:limit])
    notes = [unfinished_note(plan, traced), f"{left_out:,} more follow. --limit 0 gives all." if left_out else None]
    facts = {"step": step, "documents": documents[:limit], "complete": not left_out}
    return _Answer(facts, wording.step_lines(name, step, documents, limit), notes)


def _trace_text(plan: Planner, arguments: argparse.Namespace) -> _Answer:
    name, limit = arguments.name, _limit(arguments, in_json=MOST_MATCHES)
    phrases, notes = (
        item_phrases(plan, arguments.task, arguments.item) if arguments.task is not None else ([arguments.text], [])
    )
    if not all(phrases) or any(re.search("[\ud800-\udfff]", phrase) for phrase in phrases):
        raise UserError("the text to seek is empty, or is not UTF-8. Check its quotes and your terminal's encoding.")
    if not (runs := lineage(plan, name)):
        raise UserError(f"run '{name}' is not trained here, nor is any run that it starts from, so it has no data.")
    finder = Finder(name, runs, phrases)
    matches = list(islice(finder.matches(), limit and limit + 1))
    is_all, matches = len(matches) == len(matches[:limit]), matches[:limit]
    stopped = None if is_all else f"the search stopped at its limit of {limit:,}. --limit 0 gives all."
    return _Answer(
        {"phrases": phrases, "matches": matches, "complete": is_all},
        wording.match_lines(name, matches, len(phrases), is_all),
        [*(unfinished_note(plan, traced) for traced in runs), *notes, *finder.notes, stopped],
    )


def _limit(arguments: argparse.Namespace, in_json: int | None) -> int | None:
    if arguments.limit is None:
        return in_json if arguments.json else SHOWN
    return arguments.limit or None
