"""Every result of a config, made in this process."""

import json

from inprocess import Lab
from project import END, small_tokenizer_json

from tokenonce.plan.results import REPORT, SUMMARY, results_of


def wide_tokenizer_json(vocab_size):
    definition = json.loads(small_tokenizer_json())
    vocabulary = definition["model"]["vocab"]
    vocabulary |= {f"<unused{number}>": number for number in range(len(vocabulary), vocab_size)}
    last = f"<unused{vocab_size - 1}>"
    vocabulary[last], vocabulary[END] = vocabulary[END], vocabulary[last]  # so the highest id is in every document
    definition["added_tokens"][0]["id"] = vocab_size - 1
    return json.dumps(definition)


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
