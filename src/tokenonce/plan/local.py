"""A user's own files: which ones a `path` means now, and what to do about those that it once meant."""

import glob
import os
from collections.abc import Callable, Iterator

from tokenonce.errors import UserError, some, suggest
from tokenonce.keys import make_key
from tokenonce.plan.planner import Planner, Subject
from tokenonce.readers import is_corpus_file
from tokenonce.spec.source import Location


def present_files(plan: Planner, subject: Subject, location: Location) -> list[str]:
    ours = tuple(os.path.join(_short(folder), "") for folder in (plan.config.store, plan.config.results))
    files: dict[str, None] = {}
    for pattern in location.path:
        wanted = _short(pattern)
        found = [path for path in _expand(wanted) if wanted.startswith(ours) or not path.startswith(ours)]
        if not found and not _remembered(plan, location):
            raise UserError(f"{subject}: {_why_nothing(pattern)}")
        files.update(dict.fromkeys(sorted(found)))
    return list(files)


def absent_files(
    plan: Planner, subject: Subject, location: Location, present: dict[str, str], text_of: Callable[[str, str], object]
) -> dict[str, str]:
    """The vanished files that still count, by path, with their sha256.

    `present` gives the sha256 of the files that are there. `text_of(path, sha256)` stands for a file's documents, so
    that one which was renamed or compressed anew is not taken for lost.
    """
    before = _remembered(plan, location)
    vanished = {path: sha256 for path, sha256 in before.items() if path not in present}
    changed = {path: sha256 for path, sha256 in present.items() if before.get(path) != sha256}
    if vanished and changed:
        texts, hashes = {text_of(*file) for file in changed.items()}, set(changed.values())
        moved = {path for path, sha256 in vanished.items() if sha256 in hashes or text_of(path, sha256) in texts}
        old_texts = {text_of(*file) for file in before.items()}
        changed = {path: sha256 for path, sha256 in changed.items() if text_of(path, sha256) not in old_texts}
        vanished = {path: sha256 for path, sha256 in vanished.items() if path not in moved}
    if vanished and (not present or location.missing == "keep"):
        plan.notices.append(f"{subject}: using what the store has of these files, which are gone: {some(vanished)}")
    elif vanished and (changed or location.missing == "drop"):
        plan.notices.append(f"{subject}: leaving out these files, which are gone: {some(vanished)}")
        vanished = {}
    elif vanished:
        raise UserError(
            f"{subject}: {len(vanished):,} of its {len(before):,} files vanished: {some(vanished)}. Restore them, or "
            "set `missing: keep` to go on using their text, or `missing: drop` to leave it out."
        )
    plan.to_note[_listing(location)] = {**present, **vanished}
    return vanished


def _listing(location: Location) -> str:
    return "listing:" + make_key("listing", sorted(map(_short, location.path)))


def _remembered(plan: Planner, location: Location) -> dict[str, str]:
    return plan.ledger.get(_listing(location)) or {}


def _short(path: str) -> str:
    """Relative inside the project, so that what the ledger knows of a file moves with it."""
    short = path.removeprefix(os.path.join(os.getcwd(), ""))
    return short if ".." in short.split(os.sep) else os.path.normpath(short)


def _expand(pattern: str) -> Iterator[str]:
    # What exists is taken literally, so that a name may hold brackets.
    literal = pattern
    while literal and not os.path.lexists(literal):
        literal = os.path.dirname(literal)
    for path in glob.iglob(glob.escape(literal) + pattern[len(literal) :], recursive=True):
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


def _refuse_unreadable(error: OSError) -> None:
    raise UserError(f"{error.filename} cannot be listed ({error.strerror}), so its documents would be lost.")


def _why_nothing(pattern: str) -> str:
    if os.path.isdir(pattern):
        return f"the folder {pattern} holds no files"
    folder, name = os.path.split(pattern)
    near = sorted(os.listdir(folder or ".")) if os.path.isdir(folder or ".") else []
    start = "" if os.path.isabs(pattern) else f" (from {os.getcwd()})"
    return f"no file matches {pattern}{start}" + (f"; {suggest(name, near)}" if near else "")
