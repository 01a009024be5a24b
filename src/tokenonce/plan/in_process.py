"""Making results with no Snakemake: the same schedule and the same runner, one job at a time in this process.

Tests and benchmarks use it, since many jobs then share one start of Python and one import of torch.
"""

import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tokenonce.plan.job_files import job_file
from tokenonce.plan.results import Result
from tokenonce.plan.schedule import Schedule, Wave
from tokenonce.store.files import write_json


def jobs_towards(schedule: Schedule, results: Iterable[Result], folder: Path) -> Iterator[tuple[Wave, Path]]:
    """Each wave with its job's file, written under `folder`. The caller runs the job before it takes the next."""
    began = time.time()
    folder.mkdir(parents=True, exist_ok=True)
    goals = [schedule.want(result) for result in results]
    while True:
        waves = schedule.advance()
        for goal in goals:
            if goal.error:
                raise goal.error
        if not waves:
            break
        for wave in waves:
            path = Path(tempfile.mkdtemp(dir=folder), f"{wave.work.step.rule}.json")
            write_json(path, job_file(schedule.plan, wave, list(wave.work.items), began))
            yield wave, path
        schedule.end(waves)
    schedule.finish()
