"""`inspect --dropped`: documents that a dataset has lost, drawn at random or written out in full."""

import json
from collections import defaultdict
from pathlib import Path

from tokenonce.cli.inspecting.documents import EXCERPT, Inspected, place_text
from tokenonce.cli.inspecting.holders import NO_ORIGINALS, NO_TEXT, OLD_RECORDS, Holder, Search
from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.data.draw import Draw
from tokenonce.data.losses import FATES
from tokenonce.store.files import replacing

OF_EACH_REASON, OF_ONE_REASON = 3, 10  # documents that are drawn by default


def draw_dropped(inspected: Inspected, sources: list[Json], asked: str | None, count: int | None, seed: int) -> Json:
    """One draw over all documents of the reason that is asked for, or else one for each source and reason."""
    search, count = Search(inspected, _reasons(sources, asked)), count or (OF_ONE_REASON if asked else OF_EACH_REASON)
    draws: dict[str, Draw[tuple[Holder, str]]] = {}
    located = 0
    for source in sources:
        for holder in search.holders(source):
            for reason, documents in _counts(search, holder).items():
                name = asked or f"{source['name']} {reason}"
                if name not in draws:
                    draws[name] = Draw(count, f"{seed} {name}")
                draws[name].offer((holder, reason), documents)
                located += documents
    # Each piece is decompressed once, however many reasons were drawn from it.
    holders: dict[int, Holder] = {}
    chosen: dict[int, dict[str, list[int]]] = defaultdict(dict)
    for (holder, reason), numbers in (group for draw in draws.values() for group in draw.drawn()):
        holders[id(holder)], chosen[id(holder)][reason] = holder, numbers
    found = [document for at, holder in holders.items() for document in holder.documents(chosen[at], EXCERPT)]
    names = [source["name"] for source in sources]
    found.sort(key=lambda one: (names.index(one["source"]), one["reason"], one["file"], one["line"] or 0))
    return {"dropped": found, "seed": seed, "reason": asked, **_coverage(search, sources, located)}


def write_dropped(inspected: Inspected, sources: list[Json], asked: str | None, path: Path) -> Json:
    if path.exists() and not path.is_file():
        raise UserError(f"--output should name a file to write, and {path} is not a plain file.")
    search, written = Search(inspected, _reasons(sources, asked)), 0
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as lines:
        for holder in (holder for source in sources for holder in search.holders(source)):
            chosen = {reason: range(documents) for reason, documents in _counts(search, holder).items()}
            for document in holder.documents(chosen, None) if chosen else ():
                lines.write(json.dumps(document) + "\n")
                written += 1
    return {"output": str(path), **_coverage(search, sources, written)}


def _reasons(sources: list[Json], asked: str | None) -> set[str]:
    """A step's name stands for all of its reasons."""
    known = {reason for source in sources for reason in source["dropped"]}
    matching = {reason for reason in known if asked in (None, reason, reason.partition(": ")[0])}
    if asked and not matching and asked not in FATES:
        listed = "".join(f"\n  {reason}" for reason in sorted(known))
        choice = f"Give one of these, or the part before its colon:{listed}" if known else "None was dropped at all."
        raise UserError(f"no document was dropped as '{asked}'. {choice}")
    return matching


def _counts(search: Search, holder: Holder) -> dict[str, int]:
    return {reason: documents for reason, documents in holder.counts.items() if reason in search.reasons}


def _coverage(search: Search, sources: list[Json], located: int) -> Json:
    total = sum(source["dropped"].get(reason, 0) for source in sources for reason in search.reasons)
    if located < total and search.notes <= {NO_TEXT, NO_ORIGINALS}:  # an older manifest does not name every piece
        search.notes.add(OLD_RECORDS.format(rule="clean"))
    return {"documents": total, "located": located, "notes": sorted(search.notes)}


def drawn_text(found: Json, /) -> str:
    if not found["documents"]:
        return f"No document was dropped as '{found['reason']}'." if found["reason"] else "Nothing was dropped."
    lines = []
    for document in found["dropped"]:
        lines.append(f"[{document['source']}] {document['reason']}: {place_text(document)}")
        lines += [f"    {document['text']!r}"] if document["text"] else []
        if kept := document.get("kept"):
            later = f", itself {kept['fate']}" if kept["fate"] in FATES else ""
            lines.append(f"  {'a' if kept['exact'] else 'a near'} copy of [{kept['source']}] {place_text(kept)}{later}")
            lines += [] if kept["exact"] else [f"    {kept['text']!r}"]
    drawn = f"Drew {len(found['dropped']):,} with --seed {found['seed']} from {_how_many(found)}."
    return "\n".join([*lines, drawn, *found["notes"]])


def written_text(found: Json, /) -> str:
    return "\n".join([f"Wrote {_how_many(found)} to {found['output']}.", *found["notes"]])


def _how_many(found: Json) -> str:
    part = f"{found['located']:,} of the " if found["located"] < found["documents"] else ""
    return f"{part}{found['documents']:,} dropped document{'s' * (found['documents'] != 1)}"
