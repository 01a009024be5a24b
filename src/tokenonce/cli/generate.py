"""`tokenonce generate RUN PROMPT`: what a run's model makes of some text."""

import argparse
import math
import re
import sys
from pathlib import Path

from tokenonce.cli.options import add_config_options, load
from tokenonce.config.errors import UserError, suggest
from tokenonce.store.files import read_json

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey them


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="a run's name, or its folder under the results")
    parser.add_argument("prompt", metavar="PROMPT", help="the text to continue; for a masked model, with mask tokens")
    parser.add_argument(
        "--max-tokens", type=int, default=100, metavar="N", help="the most tokens to add (default: 100)"
    )
    parser.add_argument("--temperature", type=float, default=0, metavar="T", help="default: 0, the likeliest token")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for a temperature above 0 (default: 0)")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.max_tokens < 1 or not 0 <= arguments.temperature < math.inf or not 0 <= arguments.seed < 2**63:
        raise UserError("--max-tokens should be at least 1, and --temperature and --seed at least 0.")
    if re.search("[\ud800-\udfff]", arguments.prompt):
        raise UserError("the prompt is not UTF-8. Check the encoding of your terminal.")
    folder = _model_folder(arguments)
    if (folder / "factory.json").exists():
        raise UserError(
            f"this model comes from the factory {read_json(folder / 'factory.json')['factory']}, and `generate` runs "
            f"only transformers models. In Python, call the factory and load {folder / 'model.safetensors'} into it."
        )
    from tokenonce.model.generate import respond

    text = respond(folder, arguments.prompt, arguments.max_tokens, arguments.temperature, arguments.seed)
    print(_CONTROLS.sub("\ufffd", text) if sys.stdout.isatty() else text)
    return 0


def _model_folder(arguments: argparse.Namespace) -> Path:
    name, given = arguments.name, Path(arguments.name).expanduser()
    if "/" in name or not arguments.configfile:  # a bare name beside a config means that config's run
        for folder in (given / "model", given):
            if _holds_model(folder):
                return folder
    if "/" in name:
        raise UserError(f"{given} holds no run's model. Give a run's name, or its folder, as in results/runs/NAME.")
    config, _ = load(arguments)
    runs = Path(config.results, "runs")
    if _holds_model(runs / name / "model"):
        return runs / name / "model"
    if name in config.runs:
        raise UserError(f"run '{name}' has no model yet. Make it with `snakemake {runs / name / 'metrics.json'}`.")
    known = {*config.runs, *(folder.parent.name for folder in runs.glob("*/model"))}
    raise UserError(f"there is no run '{name}' (for another config, add --configfile); {suggest(name, sorted(known))}")


def _holds_model(folder: Path) -> bool:
    described = any((folder / name).is_file() for name in ("config.json", "factory.json"))
    return described and (folder / "tokenizer.json").is_file()
