"""`runs`: a model, and how it is trained and evaluated."""

import json
import re
from dataclasses import dataclass
from typing import Any

from tokenonce.config.base import Invalid, Section, setting
from tokenonce.config.objective import ObjectiveName
from tokenonce.config.training import Execution, Resources, Training
from tokenonce.config.units import FilePath, Several


@dataclass(frozen=True, kw_only=True)
class Model(Section):
    """Where a run's model comes from: one of `type`, `pretrained`, `run`, `average` and `factory`."""

    type: str | None = setting("A new model of this transformers type, such as `gpt2`, `olmo2` or `roberta`.", None)
    pretrained: FilePath | None = setting("A model on the Hugging Face Hub, or a folder.", None)
    run: str | None = setting("The model that another run ends with.", None)
    average: Several[str] = setting("The mean of these runs' weights. A swept run stands for all its runs.", ())
    factory: str | None = setting("`module:function`, which returns a torch module from ids to logits.", None)
    config: dict[str, Any] = setting("Settings of the transformers config, for `type`, `pretrained` or `run`.", {})
    revision: str = setting("A branch, tag or commit of `pretrained`, pinned at first use.", "main")
    args: dict[str, Any] = setting("Keyword arguments for `factory`.", {})
    files: Several[FilePath] = setting("Files that `factory` reads. Their content is in the key.", ())

    def __post_init__(self) -> None:
        self.one_of("type", "pretrained", "run", "average", "factory")
        owners = {"revision": self.pretrained, "args": self.factory, "files": self.factory}
        for name, owner in {**owners, "config": self.type or self.pretrained or self.run}.items():
            if self.keyed(name) and not owner:
                raise Invalid("has no meaning for this kind of model; remove it", name)
        if self.factory and not re.fullmatch(r".+:[A-Za-z_][\w.]*", self.factory):
            raise Invalid("should be module:function, as in my_model:build", "factory")
        if self.average and not 2 <= len(set(self.average)) == len(self.average):
            raise Invalid("should name two or more runs, each once", "average")
        for name in ("config", "args"):
            try:
                json.dumps(getattr(self, name), sort_keys=True)
            except TypeError:
                raise Invalid("may hold only numbers, text, lists and mappings; put quotes on dates", name) from None

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.run,) if self.run else self.average


@dataclass(frozen=True, kw_only=True)
class Run(Section):
    """A run."""

    model: Model = setting("The model to start from.")
    dataset: str | None = setting("One of `datasets`. Without it, that of the run which the model comes from.", None)
    objective: ObjectiveName | None = setting(
        "What the model predicts. Without it, as in the run which the model comes from, else `causal`.", None
    )
    train: Training | None = setting("How to train. Without it, the model is only evaluated.", None)
    execution: Execution = setting("How training is carried out.", Execution())
    resources: Resources = setting("What to ask Slurm for.", Resources())
    evaluate: Several[str] = setting("Some of `tasks`, to score the finished model on.", ())
    sweep: dict[str, Any] = setting("Lists of values by setting, such as `train.seed`: a run for each combination.", {})

    def __post_init__(self) -> None:
        if self.model.config and not (self.train or self.model.type):
            raise Invalid(
                "changes a stored model only when it is trained; remove it, or add `train`", "model", "config"
            )
