"""Every result of a config, made in this process."""

from inprocess import Lab

from tokenonce.plan.goals import goals
from tokenonce.plan.views import show


class Results(Lab):
    """`make()` gives exports and the report too. Only the dataset `main` is there at first."""

    def __init__(self, folder, documents=60, report=True):
        super().__init__(folder, documents)
        del self.config["tokenizers"]["masked"], self.config["datasets"]["masked"]
        self.config["runs"], self.report = {}, report

    def export(self, form, dataset="main"):
        return self.folder / "results" / "datasets" / dataset / "export" / form

    def _planned(self, force):
        plan = self.plan(force)
        wanted = {path: goal for path, goal in goals(plan.config).items() if self.report or not goal.after}
        for goal in wanted.values():
            goal.prepare(plan)
        for path, goal in wanted.items():
            if not plan.work and (view := goal.finish(plan)):
                show(plan, goal.subject, path, view)
        self.notices += [notice for notice in plan.notices if notice not in self.notices]
        return plan
