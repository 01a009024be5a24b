"""`results/jobs.jsonl`: a line for each job that has ended. Only the coordinator writes it, so no two hosts append."""

import json
from pathlib import Path
from typing import Literal, TypedDict

from tokenonce.store.files import FORMAT_VERSION

JOURNAL = "jobs.jsonl"


class Entry(TypedDict):
    rule: str
    name: str  # of its source, tokenizer, task, dataset or run
    status: Literal["done", "failed"]
    started: float  # seconds since 1970
    seconds: float
    cpu_seconds: float | None  # None, like the next, for a job that was killed before it could tell
    peak_memory: int | None
    slurm_job: str | None
    log: str


def append_entry(results: Path, entry: Entry) -> None:
    results.mkdir(parents=True, exist_ok=True)
    with (results / JOURNAL).open("a", encoding="utf-8") as file:
        file.write(json.dumps({"version": FORMAT_VERSION, **entry}) + "\n")
