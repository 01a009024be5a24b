"""Submitting a job of one task for each GPU, through submitit.

submitit writes and submits the batch file. Its `python` is our `rank.sh`, which ignores submitit's arguments: nothing
is unpickled, and a site's Python needs no submitit.
"""

import io
import os
import shlex
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.config.cluster import GpuQueue
from tokenonce.config.errors import UserError
from tokenonce.slurm.jobs import LOGS, SlurmJob
from tokenonce.slurm.request import python_script, sbatch_options
from tokenonce.store.files import write_text

PAUSED = 75  # a rank's exit status after it checkpointed on a signal

_BEFORE_SRUN = [
    "trap : TERM",  # if this shell died first, the ranks would be killed before they had checkpointed
    'export MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)',
    "export MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))",
]
_RANK = f"""#!/bin/bash
export RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS LOCAL_RANK=$SLURM_LOCALID
export LOCAL_WORLD_SIZE=$((SLURM_NTASKS / SLURM_JOB_NUM_NODES)) TOKENONCE_THREADS=${{SLURM_CPUS_PER_TASK:-1}}
here=$(dirname "$0")
trap '' USR2  # Slurm signals Python too, which heeds it once it is ready to
trap : TERM
bash "$here/python.sh"
status=$?
((status == 143)) && status={PAUSED}  # ended by TERM, which is how Slurm starts to preempt
echo $status > "$here/${{SLURM_JOB_ID}}_$RANK.status"
exit $((status == {PAUSED} ? 0 : status))  # a bad exit would kill the ranks that are still writing
"""

# sbatch lets these variables win over the batch file.
_OVERRIDES = {"time": "SBATCH_TIMELIMIT", "mem": "SBATCH_MEM_PER_NODE"}
# Snakemake sets these to the one thread of the supervisor's rule.
_THREAD_LIMITS = [f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")]


def submit(name: str, queue: GpuQueue, request: Json, arguments: list[str], first: Sequence[str] = ()) -> SlurmJob:
    """Queue `python ARGUMENTS` on every rank. The batch script runs the lines `first` before it."""
    import submitit

    folder = (LOGS / name).absolute()
    write_text(folder / "python.sh", python_script(queue, arguments))
    write_text(folder / "rank.sh", _RANK)
    options = sbatch_options(request)
    _drop_inherited_settings([*options, "job-name", "signal"])
    executor = submitit.SlurmExecutor(folder, python=shlex.join(["bash", str(folder / "rank.sh")]))
    executor.update_parameters(
        job_name=name,
        dependency="singleton",
        wckey=None,
        stderr_to_stdout=True,
        signal_delay_s=warning_seconds(int(request["runtime"])),
        additional_parameters=options,
        setup=[
            *([f"#SBATCH {request['slurm_extra']}"] if request.get("slurm_extra") else []),
            *_BEFORE_SRUN,
            *first,
            f"export TOKENONCE_DEVICE={queue.device}",
            f'rm -f {shlex.quote(str(folder))}/"$SLURM_JOB_ID"_*.status',  # from before a requeue
        ],
        srun_args=[
            "--kill-on-bad-exit=1",
            "--wait=0",  # a site's WaitTime would kill rank 0 while it saves the model
            "--open-mode=append",
            f"--cpus-per-task={options.get('cpus-per-task', 1)}",  # srun does not inherit it
        ],
    )
    try:
        with redirect_stderr(io.StringIO()):  # submitit prints what it also raises
            submitted = executor.submit(print)
    except submitit.core.utils.FailedJobError as error:
        raise UserError(
            f"Slurm refused the job: {' '.join(str(error).split())}. Mend `gpu` in the cluster file, or the run's "
            "`resources`; `tokenonce doctor` tries them."
        ) from None
    submitted.paths.submitted_pickle.unlink()
    return SlurmJob(submitted.job_id, name, Path.cwd())


def warning_seconds(minutes: int) -> int:
    """How long before the time limit the job is told to checkpoint: a twentieth of it, up to ten minutes."""
    return min(max(minutes * 3, 10), 600)


def exit_statuses(job: SlurmJob) -> dict[int, int]:
    """By rank, the first to end first. A rank that Slurm killed has none."""
    paths = sorted(job.folder.glob(f"{job.id}_*.status"), key=lambda path: path.stat().st_mtime_ns)
    return {int(path.stem.partition("_")[2]): int(text) for path in paths if (text := path.read_text().strip())}


def _drop_inherited_settings(options: list[str]) -> None:
    """A coordinator that is itself a job must not pass its own allocation on."""
    overrides = [_OVERRIDES.get(option, f"SBATCH_{option.upper().replace('-', '_')}") for option in options]
    for name in list(os.environ):
        if name in overrides + _THREAD_LIMITS or (name.startswith(("SLURM_", "SRUN_")) and name != "SLURM_CONF"):
            del os.environ[name]
