"""Every result of a config, made in this process."""

from inprocess import Lab

from tokenonce.plan.results import REPORT, SUMMARY, results_of


class Results(Lab):
    """`make()` gives exports and the report too. Only the dataset `main` is there at first."""

    def __init__(self, folder, documents=60, report=True):
        super().__init__(folder, documents)
        del self.config["tokenizers"]["masked"], self.config["datasets"]["masked"]
        self.config["runs"], self.report = {}, report

    def export(self, form, dataset="main"):
        return self.folder / "results" / "datasets" / dataset / "export" / form

    def wanted(self):
        return [path for path in results_of(self.plan().config) if self.report or path not in (SUMMARY, REPORT)]
