"""What decides a run's order of data. It is known once its dataset is prepared, whether or not it has been trained."""

from tokenonce.model.batches.run_order import RunOrder
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs.continuing import same_parts
from tokenonce.plan.runs.gate import data_of, gate
from tokenonce.plan.runs.reference import has_reference


def run_order(plan: Planner, name: str) -> RunOrder | None:
    """None for a run that does not train, and until its dataset is made, and those of the runs that it continues."""
    run, data = plan.config.runs[name], data_of(plan, name)
    if not (run.train and data):
        return None
    has_table = run.train.packing == "documents" or any("chat" in shard for shard in data.record["shards"])
    passed = gate(plan, name, trained=True) if has_table else None
    order: RunOrder = {
        "dataset": data.record["key"],
        "weights": data.weights,
        "train": run.train.as_json(),
        "stretches": passed["stretches"] if passed else None,
        "continues": None,
    }
    if has_reference(plan, name):
        order["pairs"] = True
    if not run.continues:
        return order
    parent = str(run.model.run)
    earlier, theirs, before = run_order(plan, parent), data_of(plan, parent), plan.config.runs[parent].train
    if not (earlier and theirs and before):
        return None
    step, parts = next(iter(run.model.step), None), same_parts(data, run.train, theirs, before)
    return {**order, "continues": {"parent": earlier, "step": step, "parts": parts}}
