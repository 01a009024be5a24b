"""The one declaration of each stage, in the order of the pipeline.

A stage's rule and its module under `tokenonce.stages` have its name. Where its jobs run, how they are skipped and
forced, their progress on the terminal and their cost in the report all follow from this table.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from tokenonce.job.job import Job

# The first three are queues of the cluster file. "local" is the host that runs `snakemake`.
Place = Literal["download", "cpu", "gpu", "local"]
Unit = Literal["bytes", "steps", "tokens"]
Worker = Callable[[Any], None]  # does one item, which is of its stage's type `Item`


@dataclass(frozen=True)
class Stage:
    name: str
    place: Place
    kind: str | None = None  # of the record that an item's key names. An item that the store has is skipped.
    unit: Unit | None = "bytes"  # of its progress, if that can be counted
    other_kinds: tuple[str, ...] = ()  # of records that it makes under other keys
    opens_once: bool = False  # its worker is slow to open and safe to fork, so a job's processes share one
    ranks_agree: bool = False  # several ranks may see different stores, so its worker has them agree on what to skip

    def load(self) -> Callable[["Job"], Worker]:
        """The stage's `open_worker`. It is imported only now, since some stages take seconds to import."""
        module = importlib.import_module(f"tokenonce.stages.{self.name}")
        if hasattr(module, "__path__"):
            module = importlib.import_module(f"{module.__name__}.worker")
        return module.open_worker


STAGES = {
    stage.name: stage
    for stage in (
        Stage(
            "download",
            "download",
            other_kinds=("raw", "head", "listing", "card", "bucket", "pin", "folder", "definition"),
        ),
        Stage("cut", "cpu", "cut"),
        Stage("read_task", "cpu", "items"),
        Stage("extract", "cpu", "extract"),
        Stage("recheck", "cpu", "recheck"),
        Stage("clean", "cpu", "clean", other_kinds=("recheck",)),
        Stage("train_tokenizer", "cpu", "tokenizer", other_kinds=("passages",)),
        Stage("pretokenize", "cpu", "shard", opens_once=True),
        Stage("score_documents", "cpu", "document_scores", opens_once=True),
        Stage("tokenize_classifier", "cpu", "classifier_ids", other_kinds=("classifier",)),
        Stage("classify", "gpu", "classified", unit="tokens", ranks_agree=True),
        Stage("discard", "local", unit=None),
        Stage("tokenize_task", "cpu", "task_tokens"),
        Stage("sign", "cpu", "signatures"),
        Stage("dedup", "cpu", "duplicates"),
        Stage("overlap", "cpu", "overlap"),
        Stage("decontaminate", "cpu", "contaminated"),
        Stage("assemble", "cpu", "dataset"),
        Stage("export", "cpu"),
        Stage("gate", "cpu", "gate", unit=None, other_kinds=("checksums", "scoring_fit")),
        Stage("measure_context", "cpu", "context", unit=None),
        Stage("build_model", "cpu", "run", unit=None),
        Stage("reference", "gpu", "reference", unit="tokens", ranks_agree=True),
        Stage("train", "gpu", "run", unit="steps", other_kinds=("state",)),
        Stage("evaluate", "gpu", "score", unit="tokens", ranks_agree=True),
        Stage("grade", "cpu", "grade", unit=None),
        Stage("publish", "local", unit=None),
    )
}
