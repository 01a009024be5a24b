"""Planning without Snakemake and without writing anything, for the commands that only look."""

from tokenonce.config.cluster import Cluster
from tokenonce.config.config import Config
from tokenonce.plan.goals import goals
from tokenonce.plan.planner import Planner
from tokenonce.store import Store
from tokenonce.store.ledger import Ledger


def survey(config: Config, cluster: Cluster) -> Planner:
    # A named cluster is there to be run on, and the gate's checks depend on it.
    plan = Planner(config, cluster, Store(config.store), Ledger(), on_slurm=config.cluster != Config().cluster)
    for goal in goals(config).values():
        goal.prepare(plan)
    for goal in goals(config).values():
        goal.finish(plan)
    return plan
