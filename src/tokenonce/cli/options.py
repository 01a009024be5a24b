"""Naming the config as `snakemake` does."""

import argparse
from pathlib import Path

from tokenonce.config import load as loading
from tokenonce.config.cluster import Cluster
from tokenonce.config.config import Config


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configfile", type=Path, action="append", metavar="FILE", help="default: config/config.yaml")
    parser.add_argument("--config", type=_setting, nargs="+", default=[], metavar="KEY=VALUE", help="as for snakemake")
    parser.add_argument(
        "--section", metavar="KEY", help="where the config lies within a larger one, as for a Snakemake module"
    )
    parser.add_argument("--cluster", metavar="NAME", help="short for --config cluster=NAME")
    parser.add_argument("--store", metavar="DIR", help="short for --config store=DIR")


def config_files(arguments: argparse.Namespace) -> list[Path]:
    return arguments.configfile or [loading.default_config_file()]


def load(arguments: argparse.Namespace) -> tuple[Config, Cluster]:
    short = {name: value for name in ("cluster", "store") if (value := getattr(arguments, name))}
    section = tuple(arguments.section.split(".")) if arguments.section else ()
    return loading.load(config_files(arguments), dict(arguments.config) | short, section)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' should be KEY=VALUE")
    return name, value
