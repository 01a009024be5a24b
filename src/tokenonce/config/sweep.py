"""`sweep`: a run or a dataset for each combination. It works on the config as typed, so each gets the usual checks."""

import copy
import itertools
import math
import re
from typing import Any

from tokenonce.config.base import Invalid, Json
from tokenonce.config.units import as_list

MOST_RUNS = 1000
_EXAMPLES = {"runs": "train.seed: [0, 1]", "datasets": "where.edu.min: [2, 3]"}
_VARIED = "dataset's settings"  # where a run holds those that it sweeps, until it has a dataset with them


def expand_sweeps(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    of_datasets: dict[str, Json] = {}
    if isinstance(config.get("datasets"), dict):
        of_datasets = {str(name): _members("datasets", str(name), one) for name, one in config["datasets"].items()}
        config = {**config, "datasets": _together("datasets", of_datasets)}
    if not isinstance(config.get("runs"), dict):
        return config
    families = {
        str(name): _members("runs", str(name), _over_datasets(run, of_datasets)) for name, run in config["runs"].items()
    }
    runs = {name: _with_families_spelt_out(run, families) for name, run in _together("runs", families).items()}
    expanded = {**config, "runs": runs}
    for name, run in runs.items():
        if isinstance(run, dict) and _VARIED in run:
            _vary_dataset(expanded, name, run)
    if isinstance(config.get("comparisons"), dict):
        expanded["comparisons"] = {
            name: _spelt_out(one, "runs", families) for name, one in config["comparisons"].items()
        }
    return expanded


def _together(section: str, families: dict[str, Json]) -> Json:
    members: Json = {}
    for family, of_family in families.items():
        for name in of_family.keys() & members.keys():
            raise Invalid(f"makes a second {section[:-1]} named '{name}'; rename one", section, family)
        members |= of_family
    return members


def _over_datasets(run: Any, families: dict[str, Json]) -> Any:
    """The name of a dataset with a sweep stands for all of its datasets."""
    if not isinstance(run, dict) or not isinstance(sweep := run.get("sweep") or {}, dict):
        return run
    names = sweep.get("dataset", [run.get("dataset")])
    if not isinstance(names, list):
        return run
    spelt_out = [member for name in names for member in families.get(str(name), [name])]
    is_same = list(map(str, spelt_out)) == list(map(str, names))
    return run if is_same else {**run, "sweep": {"dataset": None, **sweep} | {"dataset": spelt_out}}


def _vary_dataset(config: Json, run_name: str, run: Json) -> None:
    """A run that sweeps its dataset's settings gets a dataset of its own, unless another run has made the same."""
    changes, datasets, at = run.pop(_VARIED), config.get("datasets"), ("runs", run_name, "sweep")
    if not (isinstance(datasets, dict) and isinstance(varied := datasets.get(str(run.get("dataset"))), dict)):
        raise Invalid("varies the settings of the run's `dataset`, so that must name one of `datasets`", *at)
    varied = copy.deepcopy(varied)
    for path, value in changes.values():
        _assign(varied, path, value, at)
    run["dataset"] = "-".join([str(run["dataset"]), *changes])
    if datasets.setdefault(run["dataset"], varied) != varied:
        raise Invalid(f"makes a second dataset named '{run['dataset']}'; sweep under `datasets` instead", *at)


def _members(section: str, name: str, swept: Any) -> Json:
    if not isinstance(swept, dict) or not swept.get("sweep"):
        return {name: swept}
    sweep, at, example = swept["sweep"], (section, name, "sweep"), _EXAMPLES[section]
    if not isinstance(sweep, dict):
        raise Invalid(f"should be a mapping such as {{{example}}}", *at)
    for path, values in sweep.items():
        if not isinstance(values, list) or not values or str(path).startswith("sweep"):
            raise Invalid(f"should be a setting with a list of values, as in {example}", *at, str(path))
    if (count := math.prod(map(len, sweep.values()))) > MOST_RUNS:
        raise Invalid(f"makes {count:,} {section}, and the limit is {MOST_RUNS:,}", *at)
    paths = [str(path) for path in sweep]
    endings = [path.rpartition(".")[2] for path in paths]
    titles = endings if len(set(endings)) == len(endings) else paths
    members = {}
    for choice in itertools.product(*(zip(_labels(values), values, strict=True) for values in sweep.values())):
        member = copy.deepcopy({key: value for key, value in swept.items() if key != "sweep"})
        parts = [f"{title}={label}" for title, (label, _) in zip(titles, choice, strict=True)]
        for path, part, (_, value) in zip(paths, parts, choice, strict=True):
            if section == "runs" and path.startswith("dataset."):
                member.setdefault(_VARIED, {})[part] = path.removeprefix("dataset."), copy.deepcopy(value)
            else:
                _assign(member, path, copy.deepcopy(value), at)
        members["-".join([name, *parts])] = member
    return members


def _labels(values: list[Any]) -> list[str]:
    """Values as they stand in names. Those that would be long or alike are numbered instead."""
    labels = [
        re.sub(r"[^\w.+-]+", "_", str(value).lower() if isinstance(value, bool) else str(value)) for value in values
    ]
    labels = [label.strip("_") for label in labels]
    readable = len(set(labels)) == len(labels) and all(0 < len(label) <= 40 for label in labels)
    return labels if readable else [str(number + 1) for number in range(len(values))]


def _assign(run: Json, path: str, value: Any, at: tuple[str, ...]) -> None:
    *sections, last = path.split(".")
    for section in sections:
        if run.get(section) is None:
            run[section] = {}
        run = run[section]
        if not isinstance(run, dict):
            raise Invalid(f"'{section}' holds no settings", *at, path)
    run[last] = value


def _with_families_spelt_out(run: Any, families: dict[str, Json]) -> Any:
    has_model = isinstance(run, dict) and "model" in run
    return {**run, "model": _spelt_out(run["model"], "average", families)} if has_model else run


def _spelt_out(section: Any, setting: str, families: dict[str, Json]) -> Any:
    if not isinstance(section, dict) or not section.get(setting):
        return section
    return {**section, setting: [run for name in as_list(section[setting]) for run in families.get(str(name), [name])]}
