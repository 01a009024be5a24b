"""Every rule that does work, in the order of the pipeline: the module that does it, and where it runs."""

from typing import Literal, NamedTuple

Place = Literal["download", "cpu", "gpu", "local"]


class Stage(NamedTuple):
    module: str  # has `run(task, item)`
    place: Place


STAGES = {
    "download": Stage("tokenonce.stages.download.worker", "download"),
    "cut": Stage("tokenonce.stages.cut.worker", "cpu"),
    "read_task": Stage("tokenonce.stages.read_task.worker", "cpu"),
    "clean": Stage("tokenonce.stages.clean.worker", "cpu"),
    "train_tokenizer": Stage("tokenonce.stages.train_tokenizer", "cpu"),
    "pretokenize": Stage("tokenonce.stages.pretokenize", "cpu"),
    "discard": Stage("tokenonce.stages.discard", "local"),
    "tokenize_task": Stage("tokenonce.stages.tokenize_task", "cpu"),
    "sign": Stage("tokenonce.stages.sign", "cpu"),
    "dedup": Stage("tokenonce.stages.dedup.worker", "cpu"),
    "overlap": Stage("tokenonce.stages.overlap", "cpu"),
    "decontaminate": Stage("tokenonce.stages.decontaminate", "cpu"),
    "assemble": Stage("tokenonce.stages.assemble.worker", "cpu"),
    "export": Stage("tokenonce.stages.export.worker", "cpu"),
    "gate": Stage("tokenonce.stages.gate.worker", "cpu"),
    "measure_context": Stage("tokenonce.stages.measure_context", "cpu"),
    "build_model": Stage("tokenonce.stages.build_model", "cpu"),
    "train": Stage("tokenonce.stages.train.worker", "gpu"),
    "evaluate": Stage("tokenonce.stages.evaluate.worker", "gpu"),
    "show": Stage("tokenonce.stages.publish.worker", "local"),
    "publish": Stage("tokenonce.stages.publish.worker", "local"),
}
