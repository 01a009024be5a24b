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
    """What to ask Slurm for, and how to start Python there."""

    partition: Expanded | None = setting("Slurm's partition.", None)
    account: Expanded | None = setting("Slurm's account.", None)
    qos: Expanded | None = setting("Slurm's quality of service.", None)
    constraint: Expanded | None = setting("Slurm's constraint.", None)
    cpus: Count | None = setting("Cores for a job; under `gpu`, for each GPU.", None)
    memory: Size | None = setting("Memory on each node. Without it, no `--mem` option is passed.", None)
    runtime: Minutes = setting("The time limit.", 60)
    extra: Several[str] = setting("More options for `sbatch`, such as `--hint=nomultithread`.", ())
    setup: Several[str] = setting("Shell lines that run first, such as `module load`.", ())
    wrap: str | None = setting("A command to run Python under, such as a container's.", None)
    python: str | None = setting("The Python to run, if not the workflow's own.", None)

    def __post_init__(self) -> None:
        if self.memory and self.memory < 10**6:
            raise Invalid("needs a unit, as in 16GB", "memory")
        for option in (word.partition("=")[0] for word in " ".join(self.extra).split()):
            if option in _TAKEN:
                cure = f"use the setting `{_TAKEN[option]}`" if _TAKEN[option] else "the workflow sets it"
                raise Invalid(f"cannot hold {option}: {cure}", "extra")


@dataclass(frozen=True, kw_only=True)
class DownloadQueue(Queue):
    """Where downloads run. It takes the keys of `cpu` too."""

    local: bool | None = setting("Download on the submitting host. That is the default without a `partition`.", None)


@dataclass(frozen=True, kw_only=True)
class GpuQueue(Queue):
    """Where `train` and `evaluate` run. It takes the keys of `cpu` too."""

    gpus_per_node: Whole = setting("GPUs to train on, on each node.", 1)
    device: Literal["cuda", "cpu"] = setting("`cuda` covers ROCm. A job that finds no GPU fails unless `cpu`.", "cuda")


@dataclass(frozen=True, kw_only=True)
class Cluster(Section):
    """A cluster file."""

    extends: str | None = setting("Another cluster file to start from, by name or path.", None)
    download: DownloadQueue = setting("Where downloads run.", DownloadQueue())
    cpu: Queue = setting("Where the stages that need no GPU run.", Queue())
    gpu: GpuQueue = setting("Where `train` and `evaluate` run.", GpuQueue())
    max_jobs: Count = setting("The most jobs that Slurm holds for one `snakemake` command.", 100)
    store: FilePath | None = setting("The store, for a config that names none.", None)
    results: FilePath | None = setting("The results folder, for a config that names none.", None)

    def queue(self, place: str) -> Queue | None:
        """Where Slurm runs the stages of a place, or None for those that run on the submitting host."""
        downloads_locally = not self.download.partition if self.download.local is None else self.download.local
        return {"download": None if downloads_locally else self.download, "cpu": self.cpu, "gpu": self.gpu}.get(place)
