"""A user's own files: which ones a `path` means now, and what to do about those that it once meant."""

import glob
import os
from collections.abc import Callable, Iterator

from tokenonce.config.errors import UserError, some, suggest
from tokenonce.config.source import Location
from tokenonce.data.readers import is_corpus_file
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import NEEDS, Step, Subject


def has_needs_made(plan: Planner, subject: Subject, location: Location) -> bool:
    """Until the user's own rules have made a location's `needs`, its `path` is not looked at."""
    if plan.needs_made is None:
        made = all(map(os.path.exists, location.needs))
    else:
        made = not location.needs or subject in plan.needs_made
    if not made:
        plan.wait_for(Step(NEEDS, subject))
    return made


def present_files(plan: Planner, subject: Subject, location: Location) -> list[str]:
    for pattern in location.path:
        if not _matches(plan, subject, pattern) and not _remembered(plan, pattern):
            raise UserError(f"{subject}: {_why_nothing(pattern)}")
    return list(dict.fromkeys(path for pattern in location.path for path in _matches(plan, subject, pattern)))


def counted_files(
    plan: Planner, subject: Subject, location: Location, present: dict[str, str], text_of: Callable[[str, str], object]
) -> dict[str, str]:
    """The files that are there, and the vanished ones that still count, in order and with their sha256.

    `present` gives the sha256 of those that are there, or "" for one beyond `limit`. `text_of(path, sha256)` stands
    for a file's documents, so that one which was renamed or compressed anew is not taken for lost.
    """
    before = {path: sha256 for pattern in location.path for path, sha256 in _remembered(plan, pattern).items()}
    vanished = {path: sha256 for path, sha256 in before.items() if path not in present}
    changed = {path: sha256 for path, sha256 in present.items() if _differs(before.get(path), sha256)}
    if vanished and changed:
        texts, hashes = {text_of(*file) for file in changed.items()}, set(changed.values())
        moved = {path for path, sha256 in vanished.items() if sha256 in hashes or text_of(path, sha256) in texts}
        old_texts = {text_of(*file) for file in before.items()}
        changed = {path: sha256 for path, sha256 in changed.items() if text_of(path, sha256) not in old_texts}
        vanished = {path: sha256 for path, sha256 in vanished.items() if path not in moved}
    keep = not present or location.missing == "keep"
    if vanished and not (keep or changed or location.missing):
        raise UserError(
            f"{subject}: {len(vanished):,} of its {len(before):,} files vanished: {some(vanished)}. Restore them, or "
            "set `missing: keep` to go on using their text, or `missing: drop` to leave it out."
        )
    if vanished:
        doing = "using what the store has of" if keep else "leaving out"
        plan.tell(f"{subject}: {doing} these files, which are gone: {some(vanished)}")
    # What `missing: drop` leaves out is remembered, so that `keep` can bring it back.
    known = present | (vanished if keep or location.missing else {})
    counted: dict[str, str] = {}
    for pattern in location.path:
        paths = sorted({*_matches(plan, subject, pattern), *_remembered(plan, pattern)} & known.keys())
        plan.to_note[_listing(pattern)] = listed = {path: known[path] for path in paths}
        counted |= {path: sha256 for path, sha256 in listed.items() if keep or path in present}
    return counted


def _differs(before: str | None, now: str) -> bool:
    return before is None or bool(before and now and before != now)


def _listing(pattern: str) -> str:
    return f"listing:{_short(pattern)}"


def _remembered(plan: Planner, pattern: str) -> dict[str, str]:
    return plan.ledger.get(_listing(pattern)) or {}


def _matches(plan: Planner, subject: Subject, pattern: str) -> list[str]:
    return plan.answer((_matches, subject, pattern), subject, lambda: _listed(plan, pattern))[0]


def _listed(plan: Planner, pattern: str) -> list[str]:
    ours = tuple(os.path.join(_short(folder), "") for folder in (plan.config.store, plan.config.results))
    wanted = _short(pattern)
    return sorted(path for path in _expand(wanted) if wanted.startswith(ours) or not path.startswith(ours))


def _short(path: str) -> str:
    """Relative inside the project, so that what the ledger knows of a file moves with it."""
    short = path.removeprefix(os.path.join(os.getcwd(), ""))
    return short if ".." in short.split(os.sep) else os.path.normpath(short)


def _expand(pattern: str) -> Iterator[str]:
    # What exists is taken literally, so that a name may hold brackets.
    literal = pattern
    while literal and not os.path.lexists(literal):
        literal = os.path.dirname(literal)
    escaped = glob.escape(literal) + pattern[len(literal) :]
    _check_readable(escaped, len(glob.escape(literal)))
    for path in glob.iglob(escaped, recursive=True):
        if not os.path.isdir(path):
            if not os.path.isfile(path):
                raise UserError(f"{path} is a broken link, or not a regular file. Mend it or remove it.")
            if path == pattern or is_corpus_file(os.path.basename(path)):
                yield path
            continue
        for folder, folders, names in os.walk(path, onerror=_refuse_unreadable, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith(".")]
            inside = folder[len(path) :].lstrip(os.sep)
            for name in names:
                if is_corpus_file(os.path.join(inside, name)):
                    yield os.path.join(folder, name).removeprefix("./")


def _check_readable(pattern: str, literal_length: int) -> None:
    """`glob` passes over a folder that it may not list, without a word."""
    while len(pattern := os.path.dirname(pattern)) >= max(literal_length, 1) and pattern.strip(os.sep):
        for folder in glob.iglob(os.path.join(pattern, ""), recursive=True):
            try:
                os.scandir(folder).close()
            except OSError as error:
                _refuse_unreadable(error)


def _refuse_unreadable(error: OSError) -> None:
    raise UserError(f"{error.filename} cannot be listed ({error.strerror}), so its documents would be lost.")


def _why_nothing(pattern: str) -> str:
    if os.path.isdir(pattern):
        return f"the folder {pattern} holds no files"
    folder, name = os.path.split(pattern)
    near = sorted(os.listdir(folder or ".")) if os.path.isdir(folder or ".") else []
    start = "" if os.path.isabs(pattern) else f" (from {os.getcwd()})"
    other = f"; {suggest(name, near)}" if near else "."
    return f"no file matches {pattern}{start}{other} If a rule of your own makes it, list that output under `needs`."
