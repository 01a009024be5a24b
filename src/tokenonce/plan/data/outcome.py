"""What to say when reading has gone wrong in a way that no single record shows, such as leaving none of them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from tokenonce.config.errors import UserError, some
from tokenonce.config.reading import Condition, Reading
from tokenonce.data.readers import format_hint
from tokenonce.plan.data.raw_files import RawFile
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Subject
from tokenonce.store.records import CutRecord

_COMPARISON = re.compile(r"\s*([<>≤≥]=?|=[<>])\s*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)\s*")


def warn_of_comparisons(plan: Planner, subject: Subject, reading: Reading) -> None:
    """Before any file is read. It cannot be an error yet, since a field may really hold a text such as ">60"."""
    if advice := _about_comparisons(reading):
        plan.tell(f"warning: {subject}: {advice}")


def review_reading(plan: Planner, subject: Subject, reading: Reading, kept: int, dropped: Mapping[str, int]) -> None:
    """Refuse a source whose documents were all dropped. One that never had any may be a placeholder in a mixture."""
    if kept:
        return
    if set(dropped) <= {"empty"}:
        setting = "messages" if reading.has_conversations else "template" if reading.template else "text_field"
        cure = f" Check `{setting}`." if dropped else ""
        plan.tell(f"warning: {subject}: its files hold no text.{cure}")
        return
    others = some(f"{count:,} ({reason})" for reason, count in dropped.items() if reason != "where")
    none_left = f"left none of its {sum(dropped.values()):,} documents"
    if "where" not in dropped:
        cure = "Check that these are the right files."
        if "extract: empty" in dropped and reading.extract != "all":
            cure = "To take more of each page than its main text, set `extract: all`."
        elif reading.on_error == "skip":
            cure = "To see what is wrong with the first, remove `on_error: skip`."
        raise UserError(f"{subject}: reading {none_left}. It dropped {others}. {cure}")
    conditions = " and ".join(f"`{field}` {_in_words(condition)}" for field, condition in reading.where.items())
    found = f"It asks for {conditions}, and dropped {dropped['where']:,}. Reading dropped {others}."
    found = found if others else f"No record has {conditions}."
    cure = _about_comparisons(reading) or "Compare `where` with the values in the files."
    raise UserError(f"{subject}: `where` {none_left}. {found} {cure}")


def review_files(plan: Planner, subject: Subject, reading: Reading, files: Sequence[RawFile]) -> None:
    """Look for the signs that many documents were taken for one."""
    cuts = [file.cut for file in files if file.cut]
    if cuts and all(_may_be_wrappers(cut, reading) for cut in cuts):
        wrapper, _, field = reading.text_field.rpartition(".")
        settings = f"`records: {wrapper}` and `text_field: {field}`" if wrapper else f"`records: {field}` alone"
        cure = (
            f"For a document from each item of a list, set {settings}. If this is meant, write "
            f'`template: "{{{reading.text_field}}}"` in place of `text_field`.'
        )
        if len(cuts) == 1 and cuts[0].get("joined") == 1:
            raise UserError(f"{subject}: all of {files[0].name} would be a single document. {cure}")
        plan.tell(f"warning: {subject}: each of its files is a single document. {cure}")
    # Earlier releases took any lines between two quotes for one cell. Their records do not have `joined`.
    unchecked = [file.name for file in files if file.cut and "joined" not in file.cut and _may_join_rows(file, reading)]
    if unchecked:
        plan.tell(
            f"warning: {subject}: an earlier release read {some(unchecked, 3)}, and may have joined the rows between "
            "two stray quotes. `snakemake -R cut` checks that, and no other work is done again if all is well."
        )


def _may_be_wrappers(cut: CutRecord, reading: Reading) -> bool:
    joined = cut.get("joined", "." in reading.text_field)
    return 0 < joined == sum(piece["documents"] for piece in cut["pieces"])


def _may_join_rows(file: RawFile, reading: Reading) -> bool:
    """Whether it is a TSV file whose rows were not all on consecutive lines."""
    is_tsv = reading.delimiter == "\t" or (reading.format or format_hint(file.name)) == "tsv"
    return bool(is_tsv and reading.quoted and file.cut and len(file.cut["files"]) > len(file.cut["pieces"]))


def refuse_empty_dataset(subject: Subject, sources: Iterable[str], documents: int, contaminated: int) -> None:
    if not documents:
        raise UserError(f"{subject} would be empty, since there is no text in {some(sources)}. Check the files.")
    if contaminated == documents:
        raise UserError(
            f"{subject}: `decontaminate` left none of its {documents:,} documents, since each shares text with a task. "
            "Check that no task reads the sources' own files."
        )


def _about_comparisons(reading: Reading) -> str | None:
    for field, condition in reading.where.items():
        for value in () if isinstance(condition, dict) else condition:
            if match := _COMPARISON.fullmatch(value):
                end = "max" if set(match[1]) & set("<≤") else "min"
                return (
                    f"`where` takes {value!r} for a text to be found as it stands. To compare numbers, write "
                    f"`{field}: {{{end}: {match[2]}}}`, which includes {match[2]}."
                )
    return None


def _in_words(condition: Condition) -> str:
    if isinstance(condition, dict):
        return " and ".join(f"{'at least' if end == 'min' else 'at most'} {value}" for end, value in condition.items())
    return f"equal to {'one of ' * (len(condition) > 1)}{some(map(repr, condition), 5)}"
