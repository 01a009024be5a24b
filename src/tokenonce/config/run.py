"""`runs`: a model, and how it is trained and evaluated."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from tokenonce.config.base import Invalid, Section, setting
from tokenonce.config.lora import Lora
from tokenonce.config.objective import ObjectiveName
from tokenonce.config.snapshots import Snapshots
from tokenonce.config.training import Execution, Precision, Resources, Training
from tokenonce.config.units import Count, FilePath, Several


@dataclass(frozen=True, kw_only=True)
class Model(Section):
    """Where a run's model comes from. It needs exactly one of `type`, `pretrained`, `run`, `average` and `factory`."""

    type: str | None = setting(
        "Makes a new model of this transformers type, such as `gpt2`, `olmo2` or `roberta`.", None
    )
    pretrained: FilePath | None = setting("Starts from a model on the Hugging Face Hub, or in a local folder.", None)
    run: str | None = setting("Starts from the finished model of the run with this name.", None)
    step: Several[Count] = setting(
        "Beside `run` or `average`: takes the [weights at this training step](steps.md#branches), and not the last. "
        "Several steps are averaged.",
        (),
    )
    average: Several[str] = setting(
        "Starts from the mean of these runs' weights. The name of a run with a `sweep` stands for all of its runs.", ()
    )
    factory: str | None = setting(
        "Starts from the torch module that [your function](recipes/own-model.md) returns. Write it as "
        "`module:function`.",
        None,
    )
    config: dict[str, Any] = setting(
        "Values for the model's transformers config, as in `{n_layer: 4}`. It goes with `type`, `pretrained` or `run`.",
        {},
    )
    lora: Lora | None = setting(
        "Trains adapters, and leaves the weights frozen. It goes with `pretrained`, `run` or `average`. Without it, "
        "all weights are trained.",
        None,
    )
    revision: str = setting(
        "The branch, tag or commit of `pretrained` to use. It is pinned to its commit at first use.", "main"
    )
    args: dict[str, Any] = setting("Keyword arguments to pass to `factory`.", {})
    files: Several[FilePath] = setting(
        "Files that `factory` reads. If their content changes, the run is made again.", ()
    )

    def __post_init__(self) -> None:
        self.one_of("type", "pretrained", "run", "average", "factory")
        owners = {"revision": self.pretrained, "args": self.factory, "files": self.factory, "step": self.parents}
        for name, owner in {**owners, "config": self.type or self.pretrained or self.run}.items():
            if self.keyed(name) and not owner:
                raise Invalid("has no meaning for this kind of model; remove it", name)
        if self.lora and not (self.pretrained or self.parents):
            raise Invalid("adapts a trained model; use it with `pretrained`, `run` or `average`", "lora")
        if self.factory and not re.fullmatch(r".+:[A-Za-z_][\w.]*", self.factory):
            raise Invalid("should be module:function, as in my_model:build", "factory")
        if self.average and not 2 <= len(set(self.average)) == len(self.average):
            raise Invalid("should name two or more runs, each once", "average")
        if len(set(self.step)) < len(self.step):
            raise Invalid("should name each step once", "step")
        if len(self.step) > 1 and self.config:
            raise Invalid("has no meaning for an average; remove it", "config")
        for name in ("config", "args"):
            try:
                json.dumps(getattr(self, name), sort_keys=True)
            except TypeError:
                raise Invalid("may hold only numbers, text, lists and mappings; put quotes on dates", name) from None

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.run,) if self.run else self.average

    @property
    def averages(self) -> bool:
        return bool(self.average) or len(self.step) > 1


@dataclass(frozen=True, kw_only=True)
class Run(Section):
    """One model, and how it is [trained](training.md) and scored."""

    model: Model = setting("The model to start from.")
    dataset: str | None = setting(
        "The name of the dataset to train and validate on. Without it, a model that comes from other runs takes their "
        "dataset.",
        None,
    )
    objective: ObjectiveName | None = setting(
        "Whether the model predicts the next token (`causal`) or hidden tokens (`masked`), or learns to [prefer one "
        "answer to another](preferences.md) (`preference`). Without it, a model that comes from another run takes that "
        "run's objective, and any other is `causal`. `preference` is taken over only together with the dataset.",
        None,
    )
    train: Training | None = setting("How to train. Without it, the model is only scored.", None)
    execution: Execution = setting(
        "How training is carried out: checkpoints, logging, and ways to save memory.", Execution()
    )
    resources: Resources = setting("The nodes, GPUs and time to ask for.", Resources())
    evaluate: Several[str] = setting("The names of the `tasks` to score the finished model on.", ())
    snapshots: Snapshots | None = setting("The training steps at which to keep the model. Without it, none.", None)
    score_precision: Precision = setting(
        "The number type in which the model is scored. `auto` is bf16 on GPUs that have it, and fp32 elsewhere.", "auto"
    )
    save_precision: Literal["fp32", "bf16", "fp16", "pretrained"] | None = setting(
        "The [number type of the weights](results.md#the-saved-model) in `model/`; `pretrained` is that of the model "
        "which it began as. A change trains nothing again. Without it, trained weights are saved in fp32.",
        None,
    )
    sweep: dict[str, Any] = setting(
        "Maps settings to lists of values, as in `{train.seed: [0, 1]}`, and makes [a run for each "
        "combination](recipes/sweep.md).",
        {},
    )

    @property
    def continues(self) -> bool:
        return bool(self.train and self.train.continue_)

    @property
    def snapshot_tasks(self) -> tuple[str, ...]:
        if not self.snapshots:
            return ()
        return self.evaluate if self.snapshots.evaluate is None else self.snapshots.evaluate

    @property
    def tasks(self) -> tuple[str, ...]:
        """All that its model is scored on, at any step."""
        return tuple(dict.fromkeys(self.evaluate + self.snapshot_tasks))

    def __post_init__(self) -> None:
        if self.snapshots and not self.train:
            raise Invalid("goes with `train`", "snapshots")
        if self.model.lora and not self.train:
            raise Invalid("goes with `train`", "model", "lora")
        if self.continues and (not self.model.run or self.model.averages):
            raise Invalid("needs a `model` of one `run`, at one step or at its end", "train", "continue")
        if self.model.config and not (self.train or self.model.type):
            raise Invalid(
                "changes a stored model only when it is trained; remove it, or add `train`", "model", "config"
            )
