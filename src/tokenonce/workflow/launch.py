"""What the Snakefile sees. All that touches Snakemake's `workflow` object is here and in flags.py.

Only the main process reads the config and plans. On a node, Snakemake parses the Snakefile again, and finds its one
job in the task file that the wildcards name.
"""

import atexit
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.plan.planner import Planner, Work
from tokenonce.plan.views import is_current, view_item
from tokenonce.store import Store
from tokenonce.store.files import read_json
from tokenonce.store.keys import make_key
from tokenonce.store.ledger import Ledger
from tokenonce.workflow.jobs import JOBS_FOLDER, Job, Jobs, downloads_locally, file_name, shell_line

if TYPE_CHECKING:
    from tokenonce.workflow.rounds import Rounds

RESOURCES = (
    *("slurm_partition", "slurm_account", "qos", "constraint", "runtime", "mem_mb", "cpus_per_task", "slurm_extra"),
    *("nodes", "gpus_per_node", "slurm_jobs"),
)
UNSET = {"mem_mb": 0}  # Snakemake refuses None for this one, and its Slurm plugin passes no option for 0


class Launch:
    def __init__(self, workflow: Any) -> None:
        self.workflow = workflow
        self.name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        self.results, self.downloads_locally = "results", False
        self._goal_at: dict[str, str] = {}  # by the path of its file
        self._started, self._refusals = False, list[str]()
        self._to_publish: dict[str, Json] = {}  # by goal
        if workflow.is_main_process:
            try:
                self._read_config()
            except (UserError, OSError) as error:
                sys.exit(f"tokenonce: {error}")  # Snakemake would wrap an exception in a traceback

    def receipt(self, rule: str) -> str:
        return f"{JOBS_FOLDER}/{{launch,[^/]+}}/{{stage,{rule}}}/{{job,[^/]+}}.done"

    def result_files(self, folder: str = "") -> list[str]:
        return [path for path, goal in self._goal_at.items() if goal.startswith(folder)]

    def needs(self, wildcards: Any) -> list[str]:
        return self._job(wildcards).needs

    def threads(self, wildcards: Any) -> int:
        return self._job(wildcards).threads

    def resources(self) -> dict[str, Callable[[Any], Any]]:
        def getter(name: str) -> Callable[[Any], Any]:
            return lambda wildcards: self._job(wildcards).resources.get(name, UNSET.get(name))

        return {name: getter(name) for name in RESOURCES}

    def command(self, wildcards: Any, threads: int, resources: Any) -> str:
        request = {
            name: resources.get(name) for name in RESOURCES[:-1] if resources.get(name) not in (None, UNSET.get(name))
        }
        return shell_line(self._job(wildcards), threads, json.dumps(request))

    def round(self, wildcards: Any) -> list[str]:
        return [job.receipt for job in self._rounds.members[wildcards.job]]

    def prepared(self, wildcards: Any) -> list[str]:
        return self._or_refusal(self._inputs, "prepare")

    def before_result(self, wildcards: Any) -> list[str]:
        return self._or_refusal(self._inputs, wildcards.result)

    def before_stop(self, wildcards: Any) -> list[str]:
        def drive(goal: str) -> list[str]:
            self._rounds.drive(goal)
            return []

        return self._or_refusal(drive, next(goal for goal in self._goals if file_name(goal) == wildcards.job))

    def publish_command(self, wildcards: Any) -> str:
        goal = wildcards.result
        job = Job(f"{JOBS_FOLDER}/{self.name}/publish/{file_name(goal)}")
        if goal in self._to_publish:
            work = Work("publish", self._goals[goal].subject)
            self._rounds.jobs.freeze(job, self._rounds.plan, work, [self._to_publish[goal]])
        return shell_line(job, 1, "")

    def started(self) -> None:
        self._started = True
        atexit.unregister(self._remove_job_files)  # jobs may outlive this process, and their errors are worth keeping

    def succeeded(self) -> None:
        self._rounds.usage.finish()
        self._remove_job_files()

    def failed(self) -> None:
        """Repeat why, where it is seen: last, and on this terminal even if the job ran elsewhere."""
        errors = sorted((JOBS_FOLDER / self.name).glob("*/*.error"))
        causes = (cause for file in errors for cause in re.split("^(?=tokenonce: )", file.read_text(), flags=re.M))
        print("\n" + "".join(dict.fromkeys([*causes, *self._refusals])), file=sys.stderr, flush=True)

    def _remove_job_files(self) -> None:
        shutil.rmtree(JOBS_FOLDER / self.name, ignore_errors=True)

    def _read_config(self) -> None:
        from tokenonce.config.load import default_config_file, load
        from tokenonce.plan.goals import PREPARE, goals

        settings = self.workflow.config_settings
        self._files = list(settings.configfiles) or [default_config_file()]
        self._files = [
            file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file for file in self._files
        ]
        self.config, self.cluster = load(self._files, settings.config)
        settings.configfiles = []  # or nodes would read them again, perhaps in the middle of an edit
        self._store, self._goals = Store(self.config.store), goals(self.config)
        self.results, self.downloads_locally = os.path.normpath(self.config.results), downloads_locally(self.cluster)
        self._goal_at = {f"{self.results}/{goal}": goal for goal in self._goals if goal != PREPARE}
        self.workflow.register_resource("slurm_jobs", self.cluster.max_jobs)

    @cached_property
    def _rounds(self) -> "Rounds":
        from tokenonce.plan.usage import Usage
        from tokenonce.workflow.flags import read_flags
        from tokenonce.workflow.rounds import Rounds

        flags = read_flags(self.workflow, self.results, list(self._goals))
        if flags.preview:
            self.name = "dry"
        if flags.stopping:
            # Snakemake would prune the checkpoints that lead to the stage, so the planner does the stopping.
            self.workflow.dag.untilrules, self.workflow.dag.omitrules = {"replan" if flags.preview else "stop"}, set()
        atexit.register(self._remove_job_files)
        jobs = Jobs(JOBS_FOLDER / self.name, self.cluster, flags)

        def new_planner() -> Planner:
            ledger = Ledger()
            if not flags.preview:
                ledger.compact()
            return Planner(self.config, self.cluster, self._store, ledger, jobs.forced, flags.on_slurm)

        def wait_for(round_name: str) -> None:
            self.workflow.globals["checkpoints"].replan.get(launch=self.name, stage="replan", job=round_name)

        return Rounds(new_planner, self._goals, flags, jobs, Usage(self._store, self._files), wait_for)

    def _inputs(self, goal: str) -> list[str]:
        rounds, path = self._rounds, f"{self.results}/{goal}"
        if rounds.flags.stopping and not rounds.flags.preview:
            self.workflow.dag.forcefiles.add(stop := self._receipt("stop", file_name(goal)))
            return [stop]
        # Snakemake looks no further than a result that exists, so each is forced until it is known to be current.
        self.workflow.dag.forcefiles.add(path)
        view = rounds.previewed.get(goal) if rounds.flags.preview else rounds.drive(goal)
        if view is None:
            return [self._receipt("replan", "all")] if rounds.flags.preview and rounds.members["all"] else []
        self._to_publish[goal] = view_item(Path(path), view)
        if is_current(self._to_publish[goal]) and rounds.flags.forced.isdisjoint({"publish", path}):
            self.workflow.dag.forcefiles.discard(path)
        return []

    def _or_refusal(self, inputs: Callable[[str], list[str]], goal: str) -> list[str]:
        try:
            return inputs(goal)
        except (UserError, OSError) as error:
            if not self._started:
                sys.exit(f"tokenonce: {error}")
            # An exit would now pass for Ctrl-C, and cancel jobs that have nothing to do with it. So one job fails.
            receipt = self._receipt("refuse", make_key("refusal", str(error))[:8])
            self._refusals.append(f"tokenonce: {error}\n")
            return [receipt]

    def _receipt(self, rule: str, name: str) -> str:
        return f"{JOBS_FOLDER}/{self.name}/{rule}/{name}.done"

    def _job(self, wildcards: Any) -> Job:
        stem = f"{JOBS_FOLDER}/{wildcards.launch}/{wildcards.stage}/{wildcards.job}"
        if self.workflow.is_main_process:
            return self._rounds.jobs.by_stem[stem]
        task = read_json(f"{stem}.json")
        return Job(stem, task["threads"], task["resources"])
