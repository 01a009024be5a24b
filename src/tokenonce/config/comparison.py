"""`comparisons`: runs grouped into variants, whose seeds are repeats."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, NamedTuple

from tokenonce.config.base import Invalid, Json, Section, setting
from tokenonce.config.errors import some, suggest
from tokenonce.config.lineage import Runs, dataset_of, objective_of
from tokenonce.config.task import Scalar
from tokenonce.config.units import Several, parse_count

SEED = "train.seed"
MOST_VARIANTS = 40
MOST_IN_LABEL = 4  # settings. Runs that differ in more are told apart by their names.


class Variant(NamedTuple):
    label: str
    runs: dict[str, str]  # by their seeds


@dataclass(frozen=True, kw_only=True)
class Comparison(Section):
    """Runs to be [compared](comparisons.md) on each metric. Those that differ only in `train.seed` are repeats."""

    runs: Several[str] = setting("The names of the runs. That of a run with a `sweep` stands for all of its runs.")
    by: Several[str] = setting(
        "The settings whose values tell the variants apart, as in `dataset` or `train.learning_rate`. Without it, all "
        "in which the runs differ.",
        (),
    )
    baseline: Scalar | None = setting(
        "The variant that the others are compared with: its value of `by`, or one of its runs. Without it, the first.",
        None,
    )

    def variants(self, runs: Runs) -> list[Variant]:
        """The baseline comes first."""
        of_all = _Settings(runs)
        settings = {name: of_all[name] for name in self.runs}
        known = list(dict.fromkeys(path for of_run in settings.values() for path in of_run))
        differing = [path for path in known if len({repr(of.get(path)) for of in settings.values()}) > 1]
        by = [_resolved(path, known) for path in self.by] or [path for path in differing if path != SEED]
        groups: dict[str, dict[str, str]] = {}
        for name, of_run in settings.items():
            label = _label(of_run, by, differing) or _unseeded(self.runs[0])
            if not self.by and len(by) > MOST_IN_LABEL:
                label = _unseeded(next(other for other in settings if _are_alike(settings[other], of_run)))
            group = groups.setdefault(label, {})
            if first := next(iter(group.values()), None):
                _check_repeat(first, name, settings, group)
            group[of_run[SEED]] = name
        if len(groups) > MOST_VARIANTS:
            raise Invalid(f"makes {len(groups):,} variants, and the limit is {MOST_VARIANTS}", "runs")
        variants = [Variant(*pair) for pair in groups.items()]
        baseline = self._baseline(variants)
        return [baseline, *(variant for variant in variants if variant is not baseline)]

    def _baseline(self, variants: list[Variant]) -> Variant:
        for variant in variants:
            if self.baseline in (None, variant.label, *variant.runs.values()):
                return variant
        for variant in variants:
            if (number := _number(variant.label)) is not None and number == _number(str(self.baseline)):
                return variant
        labels = [variant.label for variant in variants]
        raise Invalid(f"there is no variant '{self.baseline}'; {suggest(str(self.baseline), labels)}", "baseline")


def check_comparisons(comparisons: Mapping[str, Comparison], runs: Runs) -> None:
    for name, comparison in comparisons.items():
        try:
            for run in comparison.runs or [""]:
                if run not in runs:
                    raise Invalid(f"there is no run '{run}'; {suggest(run, runs)}", "runs")
            comparison.variants(runs)
        except Invalid as error:
            raise Invalid(str(error), "comparisons", name, *error.at) from None


class _Settings(dict[str, Json]):
    """For each run, all that decides what it learns, under dotted names. Its parents' seeds count among its own."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._parents: list[str] = []

    def __missing__(self, name: str) -> Json:
        runs, run = self._runs, self._runs[name]
        model = run.model.as_json() | {"run": run.model.run and self._first_alike(run.model.run)}
        own = {"dataset": dataset_of(runs, name), "objective": objective_of(runs, name), "model": model}
        seeds = self[run.model.run][SEED].split() if run.model.run else []
        seeds += [str(run.train.seed)] if run.train else []
        self[name] = _flattened(own | {"train": asdict(run.train) if run.train else {}})
        self[name][SEED] = " ".join(seed for seed, _ in groupby(seeds))
        return self[name]

    def _first_alike(self, parent: str) -> str:
        settings = self[parent]
        self._parents += [parent] * (parent not in self._parents)
        return _unseeded(next(other for other in self._parents if _are_alike(self[other], settings)))


def _are_alike(one: Json, other: Json) -> bool:
    return one | {SEED: None} == other | {SEED: None}


def _unseeded(name: str) -> str:
    return re.sub(r"-seed=\d+", "", name)


def _flattened(values: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for name, value in values.items():
        path = prefix + name.removesuffix("_")
        flat |= _flattened(value, f"{path}.") if isinstance(value, dict) else {path: value}
    return flat


def _resolved(path: str, known: list[str]) -> str:
    """A setting, or a section of them. Its last name is enough, as in the names of a sweep's runs."""
    if path == SEED or SEED.endswith(f".{path}"):
        raise Invalid("is what makes runs repeats of one variant. Name another setting", "by")
    if any(_is_within(other, path) for other in known):
        return path
    if len(endings := [other for other in known if other.endswith(f".{path}")]) == 1:
        return endings[0]
    raise Invalid(f"no run has the setting '{path}' under `dataset`, `model` or `train`; {suggest(path, known)}", "by")


def _label(settings: Json, by: list[str], differing: list[str]) -> str:
    paths = [path for path in by if path in settings or path in differing]
    paths += [
        path for path in differing if path != SEED and path not in paths and any(_is_within(path, part) for part in by)
    ]
    if len(paths) == 1:
        return _text(settings.get(paths[0]))
    given = [path for path in paths if settings.get(path) not in (None, ())]
    return ", ".join(f"{path.rpartition('.')[2]}={_text(settings[path])}" for path in given)


def _check_repeat(first: str, name: str, settings: dict[str, Json], group: dict[str, str]) -> None:
    one, other = settings[first], settings[name]
    if unlike := [path for path in one | other if path != SEED and one.get(path) != other.get(path)]:
        raise Invalid(
            f"'{first}' and '{name}' would be repeats of one variant, but differ in {some(unlike, 4)}. Add that to "
            "`by`, or leave one of them out",
            "by",
        )
    if twin := group.get(other[SEED]):
        raise Invalid(f"'{twin}' and '{name}' are the same run, and no repeat. Give one another `train.seed`", "runs")


def _is_within(path: str, section: str) -> bool:
    return path == section or path.startswith(f"{section}.")


def _text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return "+".join(map(_text, value)) or "unset"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _number(text: str) -> float | None:
    for parse in (float, parse_count):
        with suppress(ValueError):
            return parse(text)
    return None
