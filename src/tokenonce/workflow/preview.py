"""The graph that `-n`, `--dag`, `--rulegraph` and `--summary` show: every step, with the steps that it reads from.

A step that the store has is a receipt that exists, so Snakemake shows it as done. Any other is a receipt that never
does. How many jobs a step takes is known only once its inputs are made, and until then one `as-needed` job stands in.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from tokenonce.plan.graph import upstream
from tokenonce.plan.results import Result
from tokenonce.plan.steps import NEEDS, Step
from tokenonce.workflow.graph import Command, waits_only_for_needs
from tokenonce.workflow.jobs import Names, share_among_jobs
from tokenonce.workflow.places import PLANNED, STORED, JobName
from tokenonce.workflow.planned_job import PlannedJob


class PreviewGraph:
    def __init__(self, command: Command, file_of: Callable[[str], str]) -> None:
        """`file_of` gives the file of a result, by its path under the results."""
        self.jobs: dict[JobName, PlannedJob] = {}
        self._command, self._file_of = command, file_of
        self._names = {STORED: Names(STORED), PLANNED: Names(PLANNED)}
        self._jobs_of: dict[tuple[Step, bool], list[PlannedJob]] = {}  # by step, and whether it has work
        self._step_of: dict[JobName, Step] = {}

    def inputs_of_result(self, result: Result) -> tuple[bool, list[str]]:
        self._command.take_in_needs()
        goal = self._command.schedule.want(result)
        if goal.error:
            raise goal.error
        # A repair can lie behind steps that are done, and would be left out if the result did not name it.
        reached = self._reached(result.steps)
        repairs = [step for step in self._command.schedule.startable(goal) if step not in reached and not result.after]
        steps = [*result.steps, *(step for step in repairs if step.rule != "publish")]
        inputs = [*self._receipts(steps), *(self._file_of(earlier.path) for earlier in result.after)]
        is_stale = not (goal.current or waits_only_for_needs(goal)) or bool(repairs)
        return is_stale, inputs + self._command.await_needs(goal)

    def inputs_of_job(self, name: JobName, stages: tuple[str, ...]) -> list[str]:
        steps = [
            step for step in upstream(self._command.schedule.plan.config, self._step_of[name]) if step.rule in stages
        ]
        return self._receipts(step for step in steps if name.launch == PLANNED or not self._has_work(step))

    def _has_work(self, step: Step) -> bool:
        plan = self._command.schedule.plan
        return step in plan.work or step in plan.waiting

    def _reached(self, steps: list[Step]) -> set[Step]:
        """The steps with work that these lead to, through others with work."""
        reached, unseen = set[Step](), list(steps)
        while unseen:
            if (step := unseen.pop()) not in reached and self._has_work(step):
                reached.add(step)
                unseen += upstream(self._command.schedule.plan.config, step)
        return reached

    def _receipts(self, steps: Iterable[Step]) -> list[str]:
        receipts = []
        for step in steps:
            if step.rule == NEEDS:
                receipts.append(self._command.needs_receipt(step.subject))
                continue
            if (state := (step, self._has_work(step))) not in self._jobs_of:
                self._jobs_of[state] = self._new_jobs(*state)
                self.jobs |= {job.name: job for job in self._jobs_of[state]}
                self._step_of |= {job.name: step for job in self._jobs_of[state]}
            receipts += [self._command.places.receipt(job.name) for job in self._jobs_of[state]]
        return receipts

    def _new_jobs(self, step: Step, has_work: bool) -> list[PlannedJob]:
        plan, names = self._command.schedule.plan, self._names[PLANNED if has_work else STORED]
        if step in plan.work:
            return share_among_jobs(plan.work[step], names, plan.cluster, self._command.flags, alone=False)
        if has_work:
            return [PlannedJob(names.new(step.rule, f"{step.name}.as-needed"))]
        job = PlannedJob(names.new(step.rule, step.name))
        leave_receipt(self._command.places.receipt(job.name))
        return [job]


def leave_receipt(receipt: str) -> None:
    if not Path(receipt).exists():
        Path(receipt).parent.mkdir(parents=True, exist_ok=True)
        Path(receipt).touch()
