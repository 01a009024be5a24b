"""`limit`: a source's first documents, up to the one that brings their text to so many bytes.

What to take of a file is known only once those before it are cut. So that many small files do not cost a job each,
some are started early on an estimate. The estimate decides when a file is read, and never what is taken.
"""

from tokenonce.config.errors import readable_size
from tokenonce.plan.data.raw_files import RawFile, text_bytes
from tokenonce.plan.planner import Planner

GROWTH = 3  # files started early, for each that the estimate rests on
MARGIN = 0.8  # of the text still lacking, which they are expected to stay within


def take(plan: Planner, files: list[RawFile], limit: int | None) -> tuple[list[RawFile], list[RawFile]]:
    """The files that are known to count, and the files to cut next. With none to cut, the first list is complete."""
    if limit is None:
        return files, [file for file in files if not file.find_cut(plan)]
    lacking = limit
    for number, file in enumerate(files):
        cut = file.find_cut(plan, lacking)
        if cut is None:
            likely = _likely(files[:number], files[number:], limit - lacking, lacking)[1:]
            return files[: number + 1], [file, *(later for later in likely if not later.find_cut(plan))]
        lacking -= text_bytes(cut)
        if lacking < -limit:
            plan.tell(
                f"{file.subject}: `limit` is {readable_size(limit)}, but the document that reaches it ends at "
                f"{readable_size(limit - lacking)}, and is taken whole. For plain text, set `split_by`."
            )
        if lacking <= 0:
            return files[: number + 1], []
    return files, []


def _likely(done: list[RawFile], following: list[RawFile], text: int, lacking: int) -> list[RawFile]:
    """Those of the following files that will probably be taken whole, given the text of those that are done."""
    candidates = following[: GROWTH * len(done)]
    sizes = [file.size for file in (*done, *candidates)]
    weights = [size or 1 for size in sizes] if None not in sizes else [1] * len(sizes)
    expected, known = 0.0, sum(weights[: len(done)])
    for count, weight in enumerate(weights[len(done) :]):
        expected += text * weight / known
        if expected > MARGIN * lacking:
            return candidates[:count]
    return candidates
