"""What has to pass on a CPU before a run is given a GPU."""

from tokenonce.config.extras import require_extra
from tokenonce.config.lineage import lora_of, starts_from
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.runs.checksums import checksum_keys, has_checksums
from tokenonce.plan.runs.gate import gate
from tokenonce.plan.runs.reference import awaits_forced_reference
from tokenonce.plan.runs.scores import may_score
from tokenonce.plan.runs.weights import finished_model
from tokenonce.plan.steps import Subject


@once("run")
def passes_checks(plan: Planner, name: str, with_tasks: bool) -> bool:
    """Ask for the gates of a run and of those that it starts from, and for its own tasks if they will be scored."""
    run = plan.config.runs[name]
    parents = [passes_checks(plan, parent, with_tasks=False) for parent in run.model.parents]
    checksum_keys(plan, name)
    trained = bool(run.train and finished_model(plan, name))
    if run.train and run.execution.wandb and not trained:
        require_extra("wandb", "wandb", f"{Subject('run', name)}: `execution.wandb`")
    if lora_of(plan.config.runs, name) and not trained:
        require_extra("lora", "peft", f"{Subject('run', name)}: `model.lora`")
    record = gate(plan, name, trained)
    gated = bool(record) or trained
    # Only after the gate, so that no refusal waits for a large dataset to be read.
    has_data = trained or not (run.train and record) or has_checksums(plan, name, record.get("stretches"))
    has_tasks = not with_tasks or may_score(plan, name, gated)
    awaits = trained and awaits_forced_reference(plan, name)
    return gated and has_data and has_tasks and all(parents) and not awaits


def may_train(plan: Planner, name: str) -> bool:
    """A whole chain of wanted runs passes its checks before the first of them takes a GPU."""
    wanted = {name: False} | plan.wanted_runs
    chain = [run for run in wanted if starts_from(plan.config.runs, run, name)]
    passed = [passes_checks(plan, run, with_tasks=wanted[run]) for run in chain]
    return all(passed)
