"""What each stage cost, and how much of that the store already had."""

import numpy as np

from tokenonce.config.base import Json

KINDS = {  # of records, by stage
    "download": ("raw", "head", "listing", "pin", "folder"),
    "clean": ("cut", "clean"),
    "read tasks": ("items",),
    "tokenizer": ("tokenizer",),
    "pretokenize": ("shard", "task_tokens"),
    "dedup": ("signatures", "duplicates"),
    "decontaminate": ("overlap", "contaminated"),
    "assemble": ("dataset",),
    "gate": ("gate", "context"),
    "train": ("run",),
    "evaluate": ("score",),
}


def costs(work: Json, began: float) -> Json:
    """`work` is as plan/report.py gives it. What was made before `began` counts as reused."""
    stage_of = {kind: stage for stage, kinds in KINDS.items() for kind in kinds}
    sums = {stage: np.zeros((2, 3), np.int64) for stage in [*KINDS, "other"]}
    for kind, by_second in work.items():
        for second, amounts in by_second.items():
            sums[stage_of.get(kind, "other")][int(int(second) < int(began))] += amounts
    stages = [{"name": stage, **_row(amounts)} for stage, amounts in sums.items() if amounts.any()]
    return {"stages": stages, "total": {"name": "total", **_row(np.sum(list(sums.values()), axis=0))}}


def _row(amounts: np.ndarray) -> Json:
    (made, cpu, gpu), (reused, cpu_reused, gpu_reused) = amounts.tolist()
    return {
        "made": made,
        "reused": reused,
        "cpu": (cpu + cpu_reused) / 1000,
        "gpu": (gpu + gpu_reused) / 1000,
        "cpu_reused": cpu_reused / 1000,
        "gpu_reused": gpu_reused / 1000,
    }
