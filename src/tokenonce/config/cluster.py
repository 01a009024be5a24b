"""The cluster file: where and how jobs run. Nothing in it is part of a key."""

from dataclasses import dataclass
from typing import Literal

from tokenonce.config.base import Invalid, Section, setting
from tokenonce.config.units import Count, Expanded, FilePath, Minutes, Several, Size, Whole

# Options of `sbatch` that `extra` may not hold, and the setting to use if there is one.
_TAKEN = {
    "--partition": "partition",
    "--account": "account",
    "--qos": "qos",
    "--constraint": "constraint",
    "--cpus-per-task": "cpus",
    "--mem": "memory",
    "--time": "runtime",
} | dict.fromkeys(
    ["--job-name", "--output", "--error", "--chdir", "--nodes", "--ntasks", "--dependency", "--array"], ""
)


@dataclass(frozen=True, kw_only=True)
class Queue(Section):
    """A queue: what its jobs ask Slurm for, and how they start Python."""

    partition: Expanded | None = setting("The Slurm partition to submit to.", None)
    account: Expanded | None = setting("The Slurm account to charge.", None)
    qos: Expanded | None = setting("The Slurm quality of service (`--qos`).", None)
    constraint: Expanded | None = setting("The features that a node must have (`--constraint`).", None)
    cpus: Count | None = setting("The number of cores for each job. Under `gpu`, it is the number for each GPU.", None)
    memory: Size | None = setting("The memory on each node. Without it, no `--mem` option is passed.", None)
    runtime: Minutes = setting("The time limit of one job.", 60)
    extra: Several[str] = setting("More options for `sbatch`, such as `--hint=nomultithread`.", ())
    setup: Several[str] = setting(
        "Shell lines that a job runs before it starts Python, such as `module load cuda`.", ()
    )
    wrap: str | None = setting("A command to put in front of Python's, such as `apptainer exec torch.sif`.", None)
    python: str | None = setting("The Python that jobs run. Without it, they use the one that runs `snakemake`.", None)

    def __post_init__(self) -> None:
        if self.memory and self.memory < 10**6:
            raise Invalid("needs a unit, as in 16GB", "memory")
        for option in (word.partition("=")[0] for word in " ".join(self.extra).split()):
            if option in _TAKEN:
                cure = f"use the setting `{_TAKEN[option]}`" if _TAKEN[option] else "the workflow sets it"
                raise Invalid(f"cannot hold {option}: {cure}", "extra")


@dataclass(frozen=True, kw_only=True)
class DownloadQueue(Queue):
    """Where downloads run. It also takes all the settings of [`cpu`](#cpu)."""

    local: bool | None = setting(
        "Whether to download on the host that runs `snakemake`, and not in a Slurm job. Without it, downloads are "
        "local unless you give a `partition`.",
        None,
    )


@dataclass(frozen=True, kw_only=True)
class GpuQueue(Queue):
    """Where `train` and `evaluate` run. It also takes all the settings of [`cpu`](#cpu)."""

    gpus_per_node: Whole = setting("The number of GPUs to train on, on each node.", 1)
    device: Literal["cuda", "cpu"] = setting(
        "With `cuda`, which covers AMD's ROCm too, a job that finds no GPU fails. `cpu` lets these jobs run without "
        "one.",
        "cuda",
    )


@dataclass(frozen=True, kw_only=True)
class Cluster(Section):
    """A [cluster file](clusters.md) says where and how jobs run. Nothing in it is part of a key."""

    extends: str | None = setting("Another cluster file, by name or path, whose settings this one starts from.", None)
    download: DownloadQueue = setting("The queue for downloads.", DownloadQueue())
    cpu: Queue = setting("The queue for the other stages that need no GPU.", Queue())
    gpu: GpuQueue = setting("The queue for `train` and `evaluate`.", GpuQueue())
    max_jobs: Count = setting("The most jobs that one `snakemake` command keeps in Slurm, waiting or running.", 100)
    store: FilePath | None = setting("The store to use if the config names none.", None)
    results: FilePath | None = setting("The results folder to use if the config names none.", None)

    def queue(self, place: str) -> Queue | None:
        """Where Slurm runs the stages of a place, or None for those that run on the submitting host."""
        downloads_locally = not self.download.partition if self.download.local is None else self.download.local
        return {"download": None if downloads_locally else self.download, "cpu": self.cpu, "gpu": self.gpu}.get(place)
