"""What each stage cost, and how much of that the store already had."""

import numpy as np

from tokenonce.config.base import Json
from tokenonce.job.stages import STAGES
from tokenonce.stages.publish.views import WorkDone

# Where two stages make one kind, the later has it: a model that was only built counts under `train`.
STAGE_OF_KIND = {kind: stage.name for stage in STAGES.values() for kind in (stage.kind, *stage.other_kinds) if kind}


def costs(work: WorkDone, began: float) -> Json:
    """What was made before `began` counts as reused."""
    sums = {stage: np.zeros((2, 3), np.int64) for stage in [*STAGES, "other"]}
    for kind, by_second in work.items():
        for second, amounts in by_second.items():
            sums[STAGE_OF_KIND.get(kind, "other")][int(int(second) < int(began))] += amounts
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
