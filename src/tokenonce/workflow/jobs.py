"""The jobs of one `snakemake` command, and their files under `.tokenonce/jobs/LAUNCH/RULE/`.

A job's only output is a receipt there. Snakemake deletes outputs freely, so nothing in the store may be one.
"""

import re
import shlex
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tokenonce.config.base import Json
from tokenonce.config.cluster import Cluster, Queue
from tokenonce.config.errors import UserError
from tokenonce.job.stages import STAGES
from tokenonce.plan.planner import Planner, Subject, Work
from tokenonce.plan.shares import job_count, share_out
from tokenonce.slurm import request
from tokenonce.store.files import write_json, write_text
from tokenonce.store.ledger import PROJECT_FOLDER

if TYPE_CHECKING:  # nodes import this module, and have no need of the whole planner
    from tokenonce.workflow.flags import Flags

JOBS_FOLDER = PROJECT_FOLDER / "jobs"
MOST_ATTEMPTS = 3


@dataclass
class Job:
    stem: str  # its files' path, without the ending
    threads: int = 1
    resources: Json = field(default_factory=dict)
    supervised: bool = False  # it only submits and watches the real job
    needs: list[str] = field(default_factory=list)  # receipts; only dry runs have any

    @property
    def rule(self) -> str:
        return Path(self.stem).parent.name

    @property
    def receipt(self) -> str:
        return f"{self.stem}.done"


def downloads_locally(cluster: Cluster) -> bool:
    return not cluster.download.partition if cluster.download.local is None else cluster.download.local


@dataclass
class Jobs:
    folder: Path
    cluster: Cluster
    flags: "Flags"
    by_stem: dict[str, Job] = field(default_factory=dict)
    _by_item: dict[tuple[str, str], Job] = field(default_factory=dict)
    _attempts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def forced(self, rule: str, key: str) -> bool:
        return rule in self.flags.forced and ((rule, key) not in self._by_item or self._running(rule, key) is not None)

    def for_work(self, plan: Planner, wanted: list[Work]) -> list[Job]:
        """The jobs that do this work: those that are at it already, and new ones."""
        jobs: dict[str, Job] = {}
        for work in wanted:
            running = {key: job for key in work.items if (job := self._running(work.rule, key))}
            jobs |= {job.stem: job for job in running.values()}
            work = replace(work, items={key: item for key, item in work.items.items() if key not in running})
            if work.items:
                jobs |= {job.stem: job for job in self._new_jobs(plan, work, alone=len(wanted) == 1)}
        return list(jobs.values())

    def placeholder(self, rule: str, subject: Subject, needs: list[Job]) -> Job:
        """Stands in a dry run for jobs whose number is not known yet."""
        job = self._add(rule, f"{subject.name}.as-needed")
        job.needs = [each.receipt for each in needs]
        return job

    def freeze(self, job: Job, plan: Planner, work: Work, items: list[Json]) -> None:
        """Write all that the job needs, so that it never reads the config."""
        if self.flags.preview:
            return
        task = Path(f"{job.stem}.json").absolute()
        frozen = {
            "subject": str(work.subject),
            "store": str(plan.store.root),
            "ledger": str(plan.ledger.folder.absolute()),
            "force": any(self.forced(work.rule, item["key"]) for item in items),
            "settings": work.settings,
            "queue": self.cluster.gpu.as_json() if job.supervised else None,
            "threads": job.threads,
            "resources": job.resources,
            "items": items,
        }
        write_json(task, frozen)
        if not job.supervised:
            queue = self._queue(work.rule) or Queue()
            write_text(Path(f"{job.stem}.sh"), request.job_script(queue, [work.rule, str(task)]))

    def _running(self, rule: str, key: str) -> Job | None:
        job = self._by_item.get((rule, key))
        return job if job and not Path(job.receipt).exists() else None

    def _queue(self, rule: str) -> Queue | None:
        """Where Slurm runs this rule, if it does."""
        place = STAGES[rule].place
        if not self.flags.on_slurm or place == "local" or (place == "download" and downloads_locally(self.cluster)):
            return None
        queue: Queue = getattr(self.cluster, place)
        return queue

    def _new_jobs(self, plan: Planner, work: Work, alone: bool) -> list[Job]:
        self._attempts.update((work.rule, key) for key in work.items)
        if any(self._attempts[work.rule, key] > MOST_ATTEMPTS for key in work.items):
            raise UserError(
                f"{work.subject}: `{work.rule}` succeeded {MOST_ATTEMPTS} times, yet its result is still missing. "
                f"Check that all nodes see {plan.store.root}, and that nothing is changing the input files."
            )
        queue, place = self._queue(work.rule), STAGES[work.rule].place
        slots = self.cluster.max_jobs if queue else self.flags.cores
        count = job_count(work, queue is not None, slots, (queue and queue.cpus) or 1)
        jobs = []
        for number, keys in enumerate(share_out({key: work.sizes[key] for key in work.items}, count), 1):
            job = self._add(work.rule, work.subject.name + (f".{number}of{count}" if count > 1 else ""))
            if queue:
                job.supervised = place == "gpu"
                job.resources = {**request.resources(queue), **work.resources, "slurm_jobs": 1}
                job.threads = 1 if job.supervised else queue.cpus or 1
            elif place == "gpu":
                job.threads = self.flags.cores  # so that one at a time has the machine's GPUs
            elif place == "cpu" and alone:
                job.threads = max(self.flags.cores // count, 1)
            self.freeze(job, plan, work, [work.items[key] for key in keys])
            self._by_item |= {(work.rule, key): job for key in keys}
            jobs.append(job)
        return jobs

    def _add(self, rule: str, name: str) -> Job:
        first = stem = f"{self.folder}/{rule}/{file_name(name)}"
        number = 1
        while stem in self.by_stem:
            number += 1
            stem = f"{first}.{number}"
        self.by_stem[stem] = Job(stem)
        return self.by_stem[stem]


def file_name(name: str) -> str:
    return re.sub(r"[^\w.=+-]+", "-", name)


def shell_line(job: Job, threads: int, resources: str) -> str:
    if job.supervised:
        task = str(Path(f"{job.stem}.json").absolute())
        return shlex.join([sys.executable, "-m", "tokenonce.slurm", job.rule, task, resources])
    return f"TOKENONCE_THREADS={threads} bash {shlex.quote(job.stem)}.sh"
