"""The lines that a command ends with: the scores of its runs, and where to read more."""

import json
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.plan.results import PREPARED, REPORT, SUMMARY, Result, metrics_path
from tokenonce.workflow.result_files import ResultFiles

MOST_ROWS = 30
SHOWN = {"accuracy": ".3f", "accuracy_norm": ".3f", "loss": ".3f", "perplexity": ",.1f", "bits_per_byte": ".3f"}
SHOWN |= {"reward_accuracy": ".3f", "reward_margin": ".3f", "preference_loss": ".3f"}


def closing_lines(files: ResultFiles, current: list[Result]) -> list[str]:
    paths = {result.path for result in current}
    found = [
        (run, task, scores)
        for run in files.config.runs
        if metrics_path(run) in paths and (file := Path(files.file_of(metrics_path(run)))).exists()
        for task, scores in json.loads(file.read_bytes()).items()
        if "/" not in task  # a group's member
    ]
    is_mixed = len({scores.get("precision", "fp32") for _, _, scores in found}) > 1
    rows = [(run, task, _in_words(scores, is_mixed)) for run, task, scores in found]
    lines = []
    if rows:
        run_width, task_width = (max(len(row[column]) for row in rows[:MOST_ROWS]) for column in (0, 1))
        lines = ["Scores:", *(f"  {run:<{run_width}}  {task:<{task_width}}  {said}" for run, task, said in rows)]
    if len(rows) > MOST_ROWS:
        where = files.file_of(SUMMARY if SUMMARY in paths else metrics_path("NAME"))
        lines[MOST_ROWS + 1 :] = [f"  and {len(rows) - MOST_ROWS:,} more, in {where}"]
    lines += [
        f"Comparison: {files.file_of(path)}/table.csv" for path in sorted(paths) if path.startswith("comparisons/")
    ]
    if REPORT in paths:
        lines.append(f"Report: {files.file_of(REPORT)}")
    elif PREPARED in paths and files.config.datasets:
        lines.append(f"Datasets: {files.file_of('datasets')}/")
    return lines


def _in_words(scores: Json, with_precision: bool) -> str:
    names = scores.get("higher_is_better") or filter(scores.__contains__, SHOWN)
    said = ", ".join(f"{name} {scores[name]:{SHOWN.get(name, '.3f')}}" for name in names)
    said = said or ("nothing could be scored" if "sources" in scores else "see its members")
    return f"{said} ({scores.get('precision', 'fp32')})" if with_precision else said
