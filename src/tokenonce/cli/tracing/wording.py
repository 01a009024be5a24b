"""A trace as text for the terminal."""

import re
from collections import Counter
from collections.abc import Iterator

from tokenonce.cli.tracing.matches import Match
from tokenonce.cli.tracing.runs import Place
from tokenonce.cli.tracing.steps import Seen

SHOWN_CHARACTERS, SHOWN_STEPS = 400, 20
# What a terminal would obey, what would turn its lines around, and what it cannot print.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSEEN = {
    "train": "in the training split, but in none of the run's steps",
    "validation": "only in the validation split",
    "duplicate": "left out as a duplicate",
    "contaminated": "left out for sharing text with a task",
    "unselected": "left out by the dataset's `where`",
    "unscored": "left out for lack of a score",
    "refused": "left out, since the chat template refuses it",
}


def printable(line: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), line)


def step_lines(name: str, step: int, documents: list[Seen], limit: int | None) -> Iterator[str]:
    tokens = Counter[str]()
    for seen in documents:
        tokens[seen["source"]] += len(seen["ids"])
    sources = ", ".join(f"{count / tokens.total():.0%} from {source}" for source, count in tokens.most_common())
    unit = "pair" if any(seen.get("side") == "rejected" for seen in documents) else "sequence"
    sequences = _counted(documents[-1]["sequence"] + 1, unit)
    yield f"Step {step:,} of run '{name}': {tokens.total():,} tokens in {sequences}; {sources}"
    for seen in documents[:limit]:
        part = f"tokens {seen['start'] + 1:,} to {seen['end']:,} of {seen['document_tokens']:,}"
        part += f"; {sum(seen['mask']):,} are the assistant's" if "mask" in seen else ""
        side = f", {seen['side']}" if "side" in seen else ""
        yield from ("", f"{_place(seen)} ({unit} {seen['sequence']:,}{side}; {part})", _quoted(seen["text"]))


def match_lines(name: str, matches: list[Match], phrases: int, is_all: bool) -> Iterator[str]:
    if not matches:
        yield f"No document that was tokenized for run '{name}' holds this. What cleaning dropped is not searched."
        return
    seen = sum(bool(match["steps"] or match["earlier_steps"]) for match in matches)
    count = ("" if is_all else "more than ") + _counted(len(matches), "document")
    yield f"Found in {count}. Training takes it from {seen:,} of those below."
    for match in matches:
        held = (
            f"{len(match['phrases'])} of {phrases} phrases" if phrases > 1 else _counted(match["occurrences"], "time")
        )
        yield from ("", f"{_place(match)} ({held})", _quoted(match["text"]))
        for run, fate in match["fates"].items():
            steps = match["steps"] if run == name else match["earlier_steps"].get(run)
            yield f"    run '{run}': {_steps(steps) if steps else _UNSEEN.get(fate, fate)}"


def _place(place: Place) -> str:
    member = f"{place['member']} " if "member" in place else ""
    line = "at a line that the store has lost" if place["line"] is None else f"{member}line {place['line']}"
    return f"[{place['source']}] {place['file']}, {line}"


def _quoted(text: str) -> str:
    return f"    | {text[:SHOWN_CHARACTERS]}{'…' * (len(text) > SHOWN_CHARACTERS)}"


def _steps(steps: list[int]) -> str:
    more = f" and {len(steps) - SHOWN_STEPS:,} more" if len(steps) > SHOWN_STEPS else ""
    return f"step{'s' * (len(steps) > 1)} {', '.join(map(str, steps[:SHOWN_STEPS]))}{more}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
