"""From a queue of the cluster file to a job: what to ask Slurm for, and how to start Python there."""

import math
import shlex
import sys
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.config.cluster import GpuQueue, Queue
from tokenonce.config.training import Resources

_OPTIONS = {
    "slurm_partition": "partition",
    "slurm_account": "account",
    "qos": "qos",
    "constraint": "constraint",
    "runtime": "time",
    "mem_mb": "mem",
    "cpus_per_task": "cpus-per-task",
    "nodes": "nodes",
}
_ONLY_TOKENONCE = Path(__file__).with_name("pythonpath")
# It runs under `wrap`, since a container may set a PYTHONPATH of its own.
_ON_PYTHONPATH = """sh -c 'export PYTHONPATH="$0${PYTHONPATH:+:$PYTHONPATH}"; exec "$@"'"""
_STOP_ON_ERROR = (
    """trap 'echo "tokenonce: the cluster file has a setup line that failed: $BASH_COMMAND" >&2; exit 1' ERR"""
)


def resources(queue: Queue | Resources) -> Json:
    """Snakemake's resources for a queue, or for what a run changes in it, under the Slurm plugin's names."""
    request = {
        "slurm_partition": queue.partition,
        "slurm_account": queue.account,
        "qos": queue.qos,
        "constraint": queue.constraint,
        "runtime": queue.runtime,
        "mem_mb": queue.memory and math.ceil(queue.memory / 2**20),  # Slurm's megabytes are binary
        "cpus_per_task": queue.cpus,
    }
    if isinstance(queue, Queue):
        request["slurm_extra"] = " ".join(" ".join(queue.extra).splitlines()) or None
    if isinstance(queue, GpuQueue | Resources):
        request |= {"nodes": queue.nodes if isinstance(queue, Resources) else 1, "gpus_per_node": queue.gpus_per_node}
    return {name: value for name, value in request.items() if value is not None}


def sbatch_options(request: Json) -> dict[str, str]:
    """The same request as `sbatch`'s long options, without `slurm_extra`. A job has one task for each GPU."""
    gpus = int(request.get("gpus_per_node", 0))
    options = {option: request.get(name) for name, option in _OPTIONS.items()}
    options |= {"ntasks-per-node": max(gpus, 1), "gres": gpus and f"gpu:{gpus}"}
    return {option: str(value) for option, value in options.items() if value}


def job_script(queue: Queue, arguments: list[str]) -> str:
    """A bash script that runs `python -m tokenonce ARGUMENTS` as the queue says."""
    return python_script(queue, ["-m", "tokenonce", *arguments])


def python_script(queue: Queue, arguments: list[str]) -> str:
    """A bash script that runs `python ARGUMENTS`. `setup`, `wrap` and `python` are shell text, and are not quoted."""
    command = [queue.python or shlex.quote(sys.executable), shlex.join(arguments)]
    if queue.wrap or queue.python:
        command = [queue.wrap or "", _ON_PYTHONPATH, shlex.quote(str(_ONLY_TOKENONCE)), *command]
    setup = [_STOP_ON_ERROR, *queue.setup] if queue.setup else []
    return "\n".join(["#!/bin/bash", *setup, " ".join(["exec", *(part.strip() for part in command if part)]), ""])
