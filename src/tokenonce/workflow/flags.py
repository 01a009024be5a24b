"""What the `snakemake` command asked for. Snakemake reveals it only while it builds its graph."""

import os
from dataclasses import dataclass
from typing import Any

from tokenonce.config.errors import UserError, suggest
from tokenonce.job.stages import STAGES
from tokenonce.plan.goals import PREPARE


@dataclass(frozen=True)
class Flags:
    preview: bool  # -n, --dag, --summary and the like: nothing will run
    on_slurm: bool
    cores: int
    targets: list[str]  # goals
    forced: set[str]  # rules and result files
    rules: list[str]  # those that --until and --omit-from leave

    @property
    def stopping(self) -> bool:
        return len(self.rules) < len(STAGES)


def read_flags(workflow: Any, results: str, goals: list[str]) -> Flags:
    asked = workflow.dag_settings
    forced = {*(STAGES if asked.forceall else asked.forcerun), *(asked.targets if asked.forcetargets else ())}
    return Flags(
        preview=workflow.executor_plugin is None or workflow.dryrun or workflow.touch,
        on_slurm="slurm" in type(getattr(workflow, "executor_settings", None)).__module__,  # in a dry run too
        cores=workflow.resource_settings.cores or 1,
        targets=_targets([*map(str, asked.targets or ["all"]), *asked.forcerun], results, goals),
        forced=forced,
        rules=_rules(asked.until, asked.omit_from),
    )


def _targets(targets: list[str], results: str, goals: list[str]) -> list[str]:
    files = [goal for goal in goals if goal != PREPARE]
    chosen = []
    for target in targets:
        inside = os.path.relpath(target, results)
        if target == "prepare":
            chosen += [PREPARE, *(goal for goal in files if goal.startswith("datasets/"))]
        elif inside in files:
            chosen.append(inside)
        elif target in STAGES:
            continue
        elif target == "all" or inside.startswith(".."):  # a user's own rule may need any result
            chosen += goals
        else:
            raise UserError(f"{target} is not a result of this config; {suggest(inside, files)}")
    return list(dict.fromkeys(chosen))


def _rules(until: set[str], omit_from: set[str]) -> list[str]:
    rules = list(STAGES)
    last = max((rules.index(rule) + 1 for rule in until if rule in STAGES), default=len(rules))
    end = min([last, *(rules.index(rule) for rule in omit_from if rule in STAGES)])
    return [rule for number, rule in enumerate(rules) if number < end or rule == "show"]
