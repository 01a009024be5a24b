"""The `tokenonce` command. Each subcommand is a module with `add_arguments` and `run`, imported on demand."""

import argparse
import importlib
import os
import sys

from tokenonce import __version__
from tokenonce.config.errors import UserError

COMMANDS = {
    "init": "make a project folder that runs the demo",
    "status": "say what is ready, what will run, and why",
    "estimate": "say how much memory and time each run will take",
    "inspect": "count and decode a dataset, or another tool's token files",
    "trace": "find the text that a step trained on, or the steps that saw a text",
    "update": "follow a URL or a Hub revision that has moved since it was pinned",
    "verify": "check every hash in the store",
    "gc": "list, or delete, what no project needs",
    "generate": "continue a prompt with a run's model",
    "doctor": "check a cluster file, the store and the torch build",
}


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="tokenonce", description="The workflow itself runs with `snakemake`.")
    parser.add_argument("--version", action="version", version=f"tokenonce {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        if argv[:1] == [name]:
            module = importlib.import_module(f"tokenonce.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UserError, OSError) as error:
        print(f"tokenonce: {error}", file=sys.stderr)
        return 1
