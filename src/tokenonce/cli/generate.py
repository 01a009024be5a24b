"""`tokenonce generate RUN PROMPT`: what a run's model makes of some text, or answers to it."""

from __future__ import annotations

import argparse
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tokenonce.cli.options import add_config_options, load
from tokenonce.config.errors import UserError, suggest
from tokenonce.store.files import read_json

if TYPE_CHECKING:
    from tokenonce.data.chat.conversation import Message
    from tokenonce.model.generate import Writer

PLAIN_TOKENS, ANSWER_TOKENS = 100, 500
_NOT_UTF8 = "the prompt is not UTF-8. Check the encoding of your terminal."
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey them


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="a run's name, or its folder under the results")
    about = "the text to continue or fill in, or the user's turn; without it, each line of standard input is a turn"
    # With nargs="?", Python 3.11 would refuse a prompt that comes after an option.
    parser.add_argument("prompt", metavar="PROMPT", help=about).required = False
    mode = parser.add_mutually_exclusive_group()
    about = "answer through the chat template (the default for a model that was trained on conversations)"
    mode.add_argument("--chat", action="store_true", help=about)
    mode.add_argument("--plain", action="store_true", help="continue the text (the default for any other model)")
    parser.add_argument("--system", metavar="TEXT", help="chat, and begin with this system turn")
    about = f"the most tokens to add (default: {PLAIN_TOKENS}, or {ANSWER_TOKENS} for an answer)"
    parser.add_argument("--max-tokens", type=int, metavar="N", help=about)
    parser.add_argument("--temperature", type=float, default=0, metavar="T", help="default: 0, the likeliest token")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for a temperature above 0 (default: 0)")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    folder = _model_folder(arguments)
    if (folder / "factory.json").exists():
        raise UserError(
            f"this model comes from the factory {read_json(folder / 'factory.json')['factory']}, and `generate` runs "
            f"only transformers models. In Python, call the factory and load {folder / 'model.safetensors'} into it."
        )
    from tokenonce.model.generate import Writer

    writer = Writer(folder, arguments.temperature, arguments.seed)
    if arguments.chat or arguments.system is not None or (writer.chats and not arguments.plain):
        _chat(writer, arguments)
    elif arguments.prompt is None:
        raise UserError("give a PROMPT to continue. To chat over standard input, add --chat.")
    else:
        _show(writer.complete(arguments.prompt, arguments.max_tokens or PLAIN_TOKENS))
    return 0


def _check(arguments: argparse.Namespace) -> None:
    is_too_few = arguments.max_tokens is not None and arguments.max_tokens < 1
    if is_too_few or not 0 <= arguments.temperature < math.inf or not 0 <= arguments.seed < 2**63:
        raise UserError("--max-tokens should be at least 1, and --temperature and --seed at least 0.")
    if arguments.plain and arguments.system is not None:
        raise UserError("--system belongs to a chat. Leave it out, or --plain.")
    if re.search("[\ud800-\udfff]", f"{arguments.prompt}{arguments.system}"):
        raise UserError(_NOT_UTF8)


def _chat(writer: Writer, arguments: argparse.Namespace) -> None:
    messages: list[Message] = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
    for turn in _typed_turns() if arguments.prompt is None else [arguments.prompt]:
        messages.append({"role": "user", "content": turn})
        answer = writer.answer(messages, arguments.max_tokens or ANSWER_TOKENS)
        messages.append({"role": "assistant", "content": answer.text})
        _show(answer.text)
        if not answer.is_whole:
            print("warning: the answer was cut off, by --max-tokens or by the model's context.", file=sys.stderr)


def _typed_turns() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline()):
            return
        try:
            turn = line.decode().strip()
        except UnicodeDecodeError:
            raise UserError(_NOT_UTF8) from None
        if turn:
            yield turn


def _show(text: str) -> None:
    print(_CONTROLS.sub("\ufffd", text) if sys.stdout.isatty() else text, flush=True)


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
