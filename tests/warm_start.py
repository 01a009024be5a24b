"""The real `snakemake` command, forked from a process that has imported it. Its imports take longer than most tests."""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import threading

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("snakemake.cli", "snakemake.report.html_reporter", "snakemake_executor_plugin_slurm", "smart_open", "yte"),
        *("tokenonce.workflow.coordinator", "tokenonce.workflow.launch"),
    ]
)


def run_snakemake(command, folder, environment, seconds):
    """Gives the exit status and the output."""
    with tempfile.NamedTemporaryFile("r") as output:
        process = _CONTEXT.Process(target=_main, args=(command, str(folder), environment, output.name))
        process.start()
        try:
            process.join(seconds)
        finally:
            if process.exitcode is None:
                os.killpg(process.pid, signal.SIGKILL)
        return process.exitcode, output.read()


def _main(command, folder, environment, output):
    from snakemake.cli import main

    gc.freeze()  # searching the inherited objects for garbage would copy every page
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    file = os.open(output, os.O_WRONLY | os.O_APPEND)
    os.dup2(file, 1)
    os.dup2(file, 2)
    sys.argv = command
    try:
        main()
    finally:  # as Python does at its exit, and `multiprocessing` does not
        threading._shutdown()
        atexit._run_exitfuncs()
