"""Planning in rounds: run what can run, then look at the store again. Snakemake sees a checkpoint after each round.

All data work shares one lane of rounds, and ends before any GPU is asked for. After that each result has a lane of
its own, so that a long or failed run holds up no other. Only missing work becomes a job: with nothing to do, the graph
is empty however large the corpus.
"""

import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.plan.goals import PREPARE, Goal
from tokenonce.plan.planner import Planner, Subject
from tokenonce.plan.reasons import remember
from tokenonce.plan.usage import Usage
from tokenonce.workflow.flags import Flags
from tokenonce.workflow.jobs import Job, Jobs, file_name


@dataclass
class _Lane:
    rounds: int = 0
    done: bool = False
    view: Json | None = None
    error: UserError | None = None


@dataclass
class Rounds:
    new_planner: Callable[[], Planner]
    goals: dict[str, Goal]
    flags: Flags
    jobs: Jobs
    usage: Usage
    wait_for: Callable[[str], object]  # raises Snakemake's own exception while that round is under way
    plan: Planner = field(init=False)
    members: dict[str, list[Job]] = field(default_factory=dict)  # of each round, by its name
    _lanes: dict[str, _Lane] = field(default_factory=dict)
    _told: set[str] = field(default_factory=set)

    def drive(self, goal: str) -> Json | None:
        """Start a goal's next round, or give its view once there is none."""
        self._drive_lane(PREPARE, self._plan_data)
        if goal == PREPARE:
            return None
        for earlier in self.goals[goal].after:
            self.drive(earlier)
        return self._drive_lane(goal, lambda: self.goals[goal].finish(self.plan))

    @cached_property
    def previewed(self) -> dict[str, Json | None]:
        """Plan once, into the round "all". Gives each target's view, or None where work comes first."""
        self._plan_data()
        views = {goal: self.goals[goal].finish(self.plan) for goal in self.flags.targets}
        self._tell(self.plan.notices)
        known, jobs = self._take_jobs(), list[Job]()
        for rule in self.flags.rules:
            before = jobs[::-1]
            jobs += [job for job in known if job.rule == rule]
            for subject in (subject for waiting, subject in self.plan.waiting if waiting == rule):
                nearest = [job for job in before if Path(job.stem).name.startswith(subject.name)] or before
                jobs.append(self.jobs.placeholder(rule, subject, nearest[:1]))
        self.members["all"] = jobs
        return views

    def _plan_data(self) -> None:
        gc.disable()  # or it walks Snakemake's whole heap again and again, while records pile up
        try:
            self.plan = self.new_planner()
            for goal in self.flags.targets:
                self.goals[goal].prepare(self.plan)
        finally:
            gc.enable()

    def _drive_lane(self, goal: str, plan_next: Callable[[], Json | None]) -> Json | None:
        lane = self._lanes.setdefault(goal, _Lane())
        label = "data" if goal == PREPARE else file_name(goal.removesuffix("/metrics.json"))
        while not lane.done:
            if lane.rounds:
                self.wait_for(f"{label}.{lane.rounds}")
                self._relay_notices(self.members[f"{label}.{lane.rounds}"])
            if lane.error:  # every result that waits for this lane asks again
                raise lane.error
            try:
                lane.view = plan_next()
                jobs = self._take_jobs()
            except UserError as error:
                lane.error = error
                raise
            finally:
                self._tell(self.plan.notices)
            if jobs:
                lane.rounds += 1
                self.members[f"{label}.{lane.rounds}"] = jobs
            lane.done = not jobs
            if lane.done and not self.flags.stopping:
                for subject in self._made_by(goal):
                    remember(self.plan, subject)
            self.usage.save(self.plan, busy=bool(jobs), complete=self._all_done())
        return lane.view

    def _made_by(self, goal: str) -> list[Subject]:
        if goal != PREPARE:
            return [self.goals[goal].subject]
        config = self.plan.config
        named = [Subject("source", name) for name in config.sources] + [
            Subject("tokenizer", n) for n in config.tokenizers
        ]
        return named if PREPARE in self.flags.targets else []

    def _all_done(self) -> bool:
        """Whether all that the config needs has now been seen."""
        lanes = [self._lanes.get(goal, _Lane()) for goal, spec in self.goals.items() if not spec.after]
        return not self.flags.stopping and PREPARE in self.flags.targets and all(lane.done for lane in lanes)

    def _take_jobs(self) -> list[Job]:
        wanted = [work for work in self.plan.work if work.rule in self.flags.rules]
        self.plan.work.clear()
        return self.jobs.for_work(self.plan, wanted)

    def _relay_notices(self, jobs: list[Job]) -> None:
        """What a job says on another node would otherwise stay in its log."""
        for job in jobs:
            notices = Path(f"{job.stem}.notice")
            if job.resources and not job.supervised and notices.exists():
                self._tell([line.removeprefix("tokenonce: ") for line in notices.read_text().splitlines()])

    def _tell(self, notices: list[str]) -> None:
        for notice in notices:
            if notice not in self._told:
                self._told.add(notice)
                print(f"tokenonce: {notice}", file=sys.stderr, flush=True)
