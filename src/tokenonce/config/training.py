"""A run's `train`, which decides its result, and its `execution` and `resources`, which do not."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tokenonce.config.base import Invalid, Parse, Section, setting
from tokenonce.config.units import Count, Expanded, Minutes, Share, Size, Whole, parse_count, parse_share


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


Stretch = Annotated[float, Parse(_parse_stretch, "steps or share")]


@dataclass(frozen=True, kw_only=True)
class Training(Section):
    """How to train, with AdamW. All of it is in the run's key."""

    steps: Count | None = setting("How many optimizer steps to take.", None)
    tokens: Count | None = setting("In place of `steps`: how many tokens to train on, rounded up to a batch.", None)
    epochs: float | None = setting("In place of `steps`: passes over the dataset, rounded down to a batch.", None)
    sequence_length: Count = setting("Tokens in a sequence.", 256)
    batch_size: Count = setting("Sequences in a step, over all ranks.", 32)
    learning_rate: float = setting("The peak rate.", 3e-4)
    warmup: Stretch = setting("How long the rate rises: steps, or a share of all steps.", 0.05)
    schedule: Literal["cosine", "linear", "constant", "wsd"] = setting(
        "What the rate does after that. `wsd` is warm-up-stable-decay: constant, then linear.", "cosine"
    )
    decay: Stretch = setting("How long the rate falls under `wsd`: steps, or a share of all steps.", 0.1)
    final_rate: Share = setting("The rate at the last step, as a share of the peak.", 0.0)
    weight_decay: float = setting("Applies to matrices, not to biases or norms.", 0.1)
    betas: tuple[float, ...] = setting("Adam's two decay rates.", (0.9, 0.95))
    clip: float = setting("The largest gradient norm; 0 for no clipping.", 1.0)
    precision: Literal["auto", "bf16", "fp16", "fp32"] = setting(
        "`auto` is bf16 on GPUs that have it, fp16 with loss scaling on older ones, and fp32 on a CPU.", "auto"
    )
    seed: Whole = setting("Decides new weights, the order of the data, masks and dropout.", 0)
    packing: Literal["packed", "isolated", "documents"] = setting(
        "`packed` joins documents end to end. `isolated` also keeps attention and positions within each. "
        "`documents` gives each its own padded sequences.",
        "packed",
    )
    mask_probability: Share = setting("The share of tokens that a masked objective predicts.", 0.15)
    max_repeats: float | None = setting("Refuse to pass over any source more often than this.", None)

    def __post_init__(self) -> None:
        self.one_of("steps", "tokens", "epochs")
        for name in ("epochs", "learning_rate", "mask_probability", "max_repeats"):
            if getattr(self, name) is not None and getattr(self, name) <= 0:
                raise Invalid("should be above 0", name)
        for name in ("weight_decay", "clip"):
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
    """How training is carried out. None of it is in a key: change it, and the run resumes."""

    checkpoint_every: Count | None = setting("Steps between checkpoints. Without it, one every 15 minutes.", None)
    keep_checkpoints: Count = setting("How many checkpoints stay while the run is unfinished.", 2)
    evaluate_every: Count | None = setting("Steps between validations, logged as `validation_loss`.", None)
    log_every: Count = setting("Steps between lines of `log.jsonl`.", 10)
    micro_batch_size: Count | None = setting(
        "Sequences that a rank takes at a time. Without it, as many as make 16,384 tokens.", None
    )
    sharding: Literal["none", "fsdp"] = setting("`fsdp` divides weights and optimizer among the ranks.", "none")
    activation_checkpointing: bool = setting("Compute each layer twice, to hold less in memory.", False)
    compile: bool = setting("Compile each layer with `torch.compile`.", False)
    tensorboard: bool = setting("Also log to `results/runs/NAME/tensorboard`. Needs the `tensorboard` extra.", False)


@dataclass(frozen=True, kw_only=True)
class Resources(Section):
    """What a run's GPU jobs ask for. It wins over the cluster file's `gpu`, and is in no key."""

    nodes: Count | None = setting("Nodes to train on. Without Slurm, there is one.", None)
    gpus_per_node: Count | None = setting("GPUs on each. Without Slurm, the default is all that there are.", None)
    runtime: Minutes | None = setting("The time limit of one allocation. A run takes as many as it needs.", None)
    cpus: Count | None = setting("Cores for each GPU.", None)
    memory: Size | None = setting("Memory on each node.", None)
    partition: Expanded | None = setting("Slurm's partition.", None)
    account: Expanded | None = setting("Slurm's account.", None)
    qos: Expanded | None = setting("Slurm's quality of service.", None)
    constraint: Expanded | None = setting("Slurm's constraint.", None)

    def __post_init__(self) -> None:
        if self.memory and self.memory < 10**6:
            raise Invalid("needs a unit, as in 16GB", "memory")
