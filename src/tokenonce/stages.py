"""Every rule that does work, in the order of the pipeline: the module that does it, and where it runs."""

from typing import Literal, NamedTuple

Place = Literal["download", "cpu", "gpu", "local"]


class Stage(NamedTuple):
    module: str  # has `run(task, item)`
    place: Place


STAGES = {
    "download": Stage("tokenonce.download.job", "download"),
    "cut": Stage("tokenonce.clean.cut", "cpu"),
    "read_task": Stage("tokenonce.tasks.read", "cpu"),
    "clean": Stage("tokenonce.clean.job", "cpu"),
    "train_tokenizer": Stage("tokenonce.pretokenize.train_tokenizer", "cpu"),
    "pretokenize": Stage("tokenonce.pretokenize.job", "cpu"),
    "discard": Stage("tokenonce.download.discard", "local"),
    "tokenize_task": Stage("tokenonce.tasks.encode", "cpu"),
    "sign": Stage("tokenonce.dedup.sign", "cpu"),
    "dedup": Stage("tokenonce.dedup.job", "cpu"),
    "overlap": Stage("tokenonce.dedup.overlap", "cpu"),
    "decontaminate": Stage("tokenonce.dedup.decontaminate", "cpu"),
    "assemble": Stage("tokenonce.assemble.job", "cpu"),
    "export": Stage("tokenonce.export.job", "cpu"),
    "gate": Stage("tokenonce.gate.job", "cpu"),
    "measure_context": Stage("tokenonce.evaluate.context", "cpu"),
    "build_model": Stage("tokenonce.model.average", "cpu"),
    "train": Stage("tokenonce.train.job", "gpu"),
    "evaluate": Stage("tokenonce.evaluate.job", "gpu"),
    "show": Stage("tokenonce.publish.job", "local"),
    "publish": Stage("tokenonce.publish.job", "local"),
}
