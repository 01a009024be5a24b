"""A run's `train`, which decides its result, and its `execution` and `resources`, which do not."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tokenonce.config.base import Invalid, Json, Parse, Section, setting
from tokenonce.config.gpus import GpuMemory, GpuModel
from tokenonce.config.kernels import AttentionKernel, ExpertsKernel
from tokenonce.config.tracking import Wandb
from tokenonce.config.units import TRUE_WORDS, Count, Expanded, Minutes, Share, Size, Whole, parse_count, parse_share


def _parse_stretch(value: Any) -> float:
    try:
        return parse_count(value, least=0)
    except ValueError:
        try:
            if (share := parse_share(value)) < 1:
                return share
        except ValueError:
            pass
    raise ValueError(f"should be a number of steps, or a share of them below 1 such as 0.05 or 5%, not {value!r}")


def _parse_interval(value: Any) -> int:
    """`true` is every one, and `false` none."""
    word = str(value).strip().lower()
    if word in (*TRUE_WORDS, "false", "no", "off", "n", "f"):
        return int(word in TRUE_WORDS)
    try:
        return parse_count(value, least=0)
    except ValueError:
        raise ValueError(f"should be true, false, or a count such as 2 for every second layer, not {value!r}") from None


Stretch = Annotated[float, Parse(_parse_stretch, "steps or share")]
Interval = Annotated[int, Parse(_parse_interval, "true, false or count")]
Precision = Literal["auto", "bf16", "fp16", "fp32"]
LATER_SETTINGS = ("optimizer", "eps", "z_loss", "continue_")  # which the first release's records and results lack
LENGTH = ("steps", "tokens", "epochs")
SCHEDULE = ("learning_rate", "warmup", "schedule", "decay", "final_rate")


@dataclass(frozen=True, kw_only=True)
class Training(Section):
    """How to train. It needs exactly one of `steps`, `tokens` and `epochs`. All of these settings are part of the
    run's key, so changing one trains the model again, from the last step that it [shares](steps.md) with a stored run.
    """

    steps: Count | None = setting("How many training steps to take. Each updates the weights once.", None)
    tokens: Count | None = setting("How many tokens to train on, rounded up to a whole batch.", None)
    epochs: float | None = setting("How many passes to make over the dataset, rounded down to a whole batch.", None)
    sequence_length: Count = setting("The number of tokens in a sequence.", 256)
    batch_size: Count = setting(
        "The number of sequences in a training step, over all GPUs. With `objective: preference`, of pairs.", 32
    )
    learning_rate: float = setting("The highest learning rate, which is reached at the end of the warm-up.", 3e-4)
    warmup: Stretch = setting(
        "How long the learning rate rises: a number of training steps or, if below 1, a share of them all.", 0.05
    )
    schedule: Literal["cosine", "linear", "constant", "wsd"] = setting(
        "How the learning rate changes after the warm-up. `wsd` (warm-up, stable, decay) holds it constant, and "
        "lowers it linearly at the end.",
        "cosine",
    )
    decay: Stretch = setting(
        "For `wsd`: how long the learning rate falls, as a number of training steps or a share of them all.", 0.1
    )
    final_rate: Share = setting(
        "The learning rate at the last training step, as a share of `learning_rate`. The `constant` schedule ignores "
        "it.",
        0.0,
    )
    optimizer: Literal["adamw", "muon"] = setting(
        "The optimizer. `muon` updates the hidden matrices, and leaves the other weights to AdamW.", "adamw"
    )
    weight_decay: float = setting("The weight decay. It applies to matrices, and not to biases or norms.", 0.1)
    betas: tuple[float, ...] = setting("AdamW's two decay rates, β₁ and β₂.", (0.9, 0.95))
    eps: float = setting("AdamW's ε, which is added to the root of the second moment.", 1e-8)
    z_loss: float = setting(
        "The weight of a penalty on the squared logarithm of the softmax's denominator, which keeps logits small. "
        "1e-4 is usual.",
        0.0,
    )
    clip: float = setting("Gradients are scaled down to at most this norm. 0 turns clipping off.", 1.0)
    precision: Precision = setting(
        "The number type of the matrix products. `auto` is bf16 on GPUs that have it, fp16 with loss scaling on older "
        "ones, and fp32 on a CPU.",
        "auto",
    )
    seed: Whole = setting("The seed for a new model's weights, the order of the data, the masks and dropout.", 0)
    packing: Literal["packed", "isolated", "documents"] = setting(
        "How documents [fill sequences](recipes/packing.md). `packed` joins them end to end. `isolated` does too, but "
        "a token sees only its own document. `documents` gives each document its own padded sequences. "
        "For a dataset with conversations, `packed` means `isolated`.",
        "packed",
    )
    mask_probability: Share = setting("For `objective: masked`: the share of tokens that the model must predict.", 0.15)
    loss_on: Literal["assistant", "all"] = setting(
        "Which tokens of a [conversation](fine-tuning.md) are learnt: the assistant's, or all. Plain text is always "
        "learnt whole.",
        "assistant",
    )
    beta: float = setting(
        "For `objective: preference`: the scale of the rewards. A higher one keeps the model nearer to its start.", 0.1
    )
    max_repeats: float | None = setting(
        "The run is refused if it would pass over any source more often than this.", None
    )
    continue_: bool = setting(
        "Whether to [take over](steps.md#branches) the optimizer, the place in the data and the other `train` settings "
        "of the run that `model.run` names.",
        False,
    )

    def as_json(self) -> Json:
        """Those for conversations only where they are set, so that what was described without them stays the same."""
        unset = {"loss_on", "beta"} - self.keyed().keys()
        return {name: value for name, value in super().as_json().items() if name not in unset}

    def unscheduled(self) -> Json:
        """As `keyed`, without the settings that decide only each step's rate and how many steps there are."""
        return {name: value for name, value in self.keyed().items() if name not in (*LENGTH, *SCHEDULE, "max_repeats")}

    @classmethod
    def expand(cls, value: Any) -> Any:
        for name, usual in (("z_loss", "1e-4"), ("eps", "1e-8")):
            if isinstance(value, dict) and value.get(name) is True:  # which would count as 1
                raise Invalid(f"should be a number, such as {usual}", name)
        return value

    def __post_init__(self) -> None:
        if self.continue_ and not any(getattr(self, name) is not None for name in LENGTH):
            raise Invalid(
                "needs `steps`, `tokens` or `epochs`. It can take the rest of its parent's steps only if `model` names "
                "one run that has `steps`, and an earlier `step` of it"
            )
        self.one_of(*LENGTH)
        for name in ("epochs", "learning_rate", "eps", "mask_probability", "beta", "max_repeats"):
            if getattr(self, name) is not None and getattr(self, name) <= 0:
                raise Invalid("should be above 0", name)
        for name in ("weight_decay", "z_loss", "clip"):
            if getattr(self, name) < 0:
                raise Invalid("should not be negative", name)
        if len(self.betas) != 2 or not all(0 <= beta < 1 for beta in self.betas):
            raise Invalid("should be two numbers from 0 to below 1, as in [0.9, 0.95]", "betas")
        if self.sequence_length < 2:
            raise Invalid("should be at least 2", "sequence_length")
        if self.schedule != "wsd" and self.keyed("decay"):
            raise Invalid("only counts with `schedule: wsd`", "decay")


@dataclass(frozen=True, kw_only=True)
class Execution(Section):
    """How training is carried out. None of these settings is part of the run's key: if you change one, an unfinished
    run resumes, and a finished one is not trained again.
    """

    checkpoint_every: Count | None = setting(
        "The number of training steps between checkpoints. Without it, one is written every 15 minutes.", None
    )
    keep_checkpoints: Count = setting("How many of the newest checkpoints are kept while the run is unfinished.", 2)
    keep_state: bool = setting(
        "Whether a run that [could be made longer](steps.md#what-is-kept) leaves the state for that in the store.", True
    )
    evaluate_every: Count | None = setting(
        "The number of training steps between measurements of `validation_loss` for the log. Without it, only the "
        "finished model is validated.",
        None,
    )
    log_every: Count = setting("The number of training steps between lines of `log.jsonl`.", 10)
    micro_batch_size: Count | None = setting(
        "How many sequences each GPU processes at a time. Gradients are summed until the batch is complete. Without "
        "it, [as many as fit](estimate.md#the-micro-batch).",
        None,
    )
    sharding: Literal["none", "fsdp", "hsdp"] = setting(
        "`fsdp` divides the weights, gradients and optimizer state among all the GPUs. `hsdp` divides them within each "
        "node, and every node holds a copy. With `none`, each GPU holds them all.",
        "none",
    )
    shard_size: Count | None = setting(
        "For `hsdp`: how many GPUs share one copy of the model. Without it, those of one node do.", None
    )
    activation_checkpointing: Interval = setting(
        "Saves memory by computing layers again in the backward pass: `true` for every layer, or 2 for every second.",
        False,
    )
    attention: AttentionKernel = setting("The kernel that computes a transformers model's attention.", "auto")
    experts: ExpertsKernel = setting("The kernel that computes the experts of a mixture of experts.", "auto")
    compile: bool = setting("Whether to compile each layer with `torch.compile`.", False)
    tensorboard: bool = setting(
        "Whether to write the log for TensorBoard too, in `results/runs/NAME/tensorboard`. It needs the `tensorboard` "
        "package.",
        False,
    )
    wandb: Wandb | None = setting(
        "Sends the log to Weights & Biases too, which needs the extra `wandb`. Without it, nothing is sent.", None
    )

    def __post_init__(self) -> None:
        if self.shard_size and self.sharding != "hsdp":
            raise Invalid("only counts with `sharding: hsdp`", "shard_size")


@dataclass(frozen=True, kw_only=True)
class Resources(Section):
    """What this run's GPU jobs ask for. A setting that you leave out comes from `gpu` in the cluster file. None of them
    is part of a key.
    """

    nodes: Count | None = setting("The number of nodes to train on. Without it, or without Slurm, there is one.", None)
    gpus_per_node: Count | None = setting(
        "The number of GPUs on each node. Without Slurm, the default is all of the machine's GPUs.", None
    )
    runtime: Minutes | None = setting("The time limit of one Slurm job. A longer run goes on in further jobs.", None)
    cpus: Count | None = setting("The number of cores for each GPU.", None)
    memory: Size | None = setting("The memory on each node.", None)
    partition: Expanded | None = setting("The Slurm partition to submit to.", None)
    account: Expanded | None = setting("The Slurm account to charge.", None)
    qos: Expanded | None = setting("The Slurm quality of service (`--qos`).", None)
    constraint: Expanded | None = setting("The features that a node must have (`--constraint`).", None)
    model: GpuModel | None = setting(
        "The [kind of GPU](estimate.md#known-gpus). A run with another `partition` or `constraint` than the cluster "
        "file's takes neither this nor `memory_per_gpu` from there.",
        None,
    )
    memory_per_gpu: GpuMemory | None = setting("The memory of each GPU.", None)

    def __post_init__(self) -> None:
        if self.memory and self.memory < 10**6:
            raise Invalid("needs a unit, as in 16GB", "memory")
