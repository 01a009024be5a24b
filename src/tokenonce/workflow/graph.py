"""What both of the graphs that Snakemake may be given share: the one that runs, and the one that previews show."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from tokenonce.plan.results import Result
from tokenonce.plan.schedule import Goal, Schedule
from tokenonce.plan.steps import NEEDS, Step, Subject
from tokenonce.workflow.internals import Flags, Snakemake
from tokenonce.workflow.places import STORED, JobName, Places
from tokenonce.workflow.planned_job import PlannedJob


class Graph(Protocol):
    jobs: dict[JobName, PlannedJob]

    def inputs_of_result(self, result: Result) -> tuple[bool, list[str]]:
        """Whether the result is known to be stale, and the files that it waits for."""

    def inputs_of_job(self, name: JobName, stages: tuple[str, ...]) -> list[str]:
        """The receipts of those stages' jobs that a job reads from."""


@dataclass
class Command:
    """One `snakemake` command, as far as one config's rules take part in it."""

    snakemake: Snakemake
    flags: Flags
    places: Places
    schedule: Schedule
    checkpoints: Any  # Snakemake's
    needs_made: set[Subject]  # the planner's own set
    _awaited_needs: set[Subject] = field(default_factory=set)

    def has_passed(self, checkpoint: JobName) -> bool:
        from snakemake.exceptions import IncompleteCheckpointException

        try:
            getattr(self.checkpoints, checkpoint.stage).get(**vars(checkpoint))
        except IncompleteCheckpointException:
            return False
        return True

    def needs_receipt(self, subject: Subject) -> str:
        return self.places.receipt(needs_checkpoint(subject))

    def await_needs(self, goal: Goal) -> list[str]:
        """The receipts that tell when the user's rules have made what a goal lacks."""
        config = self.schedule.plan.config
        for subject in set(goal.unmade_needs) - self._awaited_needs:
            self._awaited_needs.add(subject)
            if not all(Path(path).exists() for path in config.location(*subject).needs):
                self.snakemake.mark_stale(self.needs_receipt(subject))  # or they would pass for spent intermediates
        return list(map(self.needs_receipt, goal.unmade_needs))

    def take_in_needs(self) -> bool:
        """Tell the planner whose `needs` have been made since the last look. Gives whether there are any."""
        made = {subject for subject in self._awaited_needs if self.has_passed(needs_checkpoint(subject))}
        if made:
            self._awaited_needs -= made
            self.needs_made |= made
            self.schedule.forget(made)
        return bool(made)


def needs_checkpoint(subject: Subject) -> JobName:
    """It outlasts the command, so that Snakemake can tell when the user's rules have made something anew."""
    return JobName(STORED, NEEDS, f"{subject.kind}.{subject.name}")


def waits_only_for_needs(goal: Goal) -> bool:
    """Then nothing says that the result is stale: Snakemake may find the user's files up to date."""
    return bool(goal.grounds.wanted) and all(step == Step(NEEDS, step.subject) for step in goal.grounds.wanted)
