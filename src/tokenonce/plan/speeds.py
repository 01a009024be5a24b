"""How fast one core works at worst, in bytes a second. docs/benchmarks.md has what was measured.

They decide how work is shared out and when to warn of a time limit, and never what is made.
"""

from tokenonce.plan.steps import Work

SLOWEST = 10**6  # of `pretokenize` on the slower engine, and of `clean` with filters
# Stages whose items are single files or pieces, by the bytes that the planner gives as an item's size
BY_STAGE = {"cut": 2 * 10**6, "clean": SLOWEST, "pretokenize": SLOWEST, "sign": 5 * 10**6, "overlap": 5 * 10**6}
BY_STAGE |= {"extract": 20 * 10**6}
# and those that spread parts of their work over jobs
BY_STAGE |= {"dedup": 10 * 10**6, "train_tokenizer": 50 * 10**6, "gate": 50 * 10**6}
BY_STAGE |= {"recheck": 10 * 10**6}
BY_STAGE |= dict.fromkeys(["score_documents", "tokenize_classifier"], SLOWEST)
LIGHT_CLEANING = 15 * 10**6
HASHING = 150 * 10**6
# Of the cut that resumes, on the way back to its place. Each counts the bytes that it takes in.
REREADING = {
    "gzip": 80 * 10**6,
    "zstd": 100 * 10**6,
    "xz": 7 * 10**6,
    "bzip2": 2 * 10**6,
    "zip": 30 * 10**6,
    "tar": 200 * 10**6,
    "arrow": 200 * 10**6,
    "json": 40 * 10**6,
}
PARSING = 15 * 10**6  # of any other format that has to be read again


def speed(work: Work) -> int:
    if work.step.rule == "clean" and all(name == "unicode" for name, _ in work.settings["steps"]):
        return LIGHT_CLEANING
    if work.step.rule == "extract" and work.settings["extract"] == "precise":
        return SLOWEST
    return BY_STAGE.get(work.step.rule, SLOWEST)
