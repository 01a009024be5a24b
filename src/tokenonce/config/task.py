"""`tasks`: what models are scored on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from tokenonce.config.base import Invalid, Json, Parse, setting
from tokenonce.config.harness import Harness
from tokenonce.config.lineage import Runs, objective_of
from tokenonce.config.objective import OBJECTIVES, Targets
from tokenonce.config.reading import OF_CONVERSATIONS, Reading, _parse_template, _refuse_typed_escapes
from tokenonce.config.source import Location
from tokenonce.config.units import Count, FilePath, Several, Whole

_FOR_CHOICES = ("context", "choices", "fixed_choices", "choice_prefix", "label", "labels", "label_in", "first_label")
_OF_HARNESS = tuple(field.name for field in fields(Harness))
_IN_THE_HARNESS = {"num_fewshot": "shots", "apply_chat_template": "chat", "include_path": "include"}
_SHARED_WITH_HARNESS = ("limit", "max_length", "revision", "needs")


def _parse_field_or_template(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(r"[\w.-]+", value):
        return f"{{{value}}}"
    if isinstance(value, str) and not re.search(r"[{}]", value):
        _refuse_typed_escapes(value)
        return value
    return _parse_template(value)


def _parse_choice(value: Any) -> str:
    is_name = isinstance(value, str | int) and "{" not in str(value)
    return _parse_template(f"{{{value}}}" if is_name else value)


def _parse_scalar(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError(f"should be a text or a number, not {value!r}")
    return str(value).lower() if isinstance(value, bool) else str(value)


Scalar = Annotated[str, Parse(_parse_scalar, "text")]


@dataclass(frozen=True, kw_only=True)
class Questions(Reading):
    """The settings that turn a task's files into items."""

    type: Literal["perplexity", "last_word", "multiple_choice"] | None = setting(
        "What an item of the task is, and how it is [scored](evaluation.md#tasks).", None
    )
    limit: Count | None = setting("Uses only this many items, from the start. In a group, of each member.", None)
    context: Annotated[str, Parse(_parse_field_or_template, "text")] = setting(
        'For `multiple_choice`: the field or template that gives the text before each choice, or `""` for none.',
        "{context}",
    )
    choices: Several[Annotated[str, Parse(_parse_choice, "text")]] = setting(
        "For `multiple_choice`: one field that holds the list of choices, or a field or template for each choice.",
        ("{choices}",),
    )
    fixed_choices: Several[Scalar] = setting(
        "In place of `choices`: texts that are the choices of every item, as in `[no, yes]`.", ()
    )
    choice_prefix: str = setting(
        "For `multiple_choice`: the text that is put between the context and each choice.", " "
    )
    label: Scalar = setting(
        "For `multiple_choice`: the field that holds the right choice's number, letter or text. If you write a number "
        "here, that choice is the right one in every item.",
        "label",
    )
    label_in: Several[Scalar] = setting(
        "What the label is one of: a field that holds a name for each choice, or those names, as in `[A, B, C, D]`.", ()
    )
    first_label: Whole = setting("The number that stands for the first choice. Set it to 1 if labels count from 1.", 0)

    def recipe(self) -> Json:
        return self.keyed(*(field.name for field in fields(Questions)))


@dataclass(frozen=True, kw_only=True)
class Task(Harness, Questions, Location):
    """A benchmark task. Its files are named and read as a source's are, so it also takes the settings from `path` to
    `on_error` of [`sources.NAME`](#sourcesname). Its text is never cleaned. It needs either `type` or `harness`.
    """

    labels: FilePath | None = setting(
        "In place of `label`: a file or URL that holds the labels, one line for each record.", None
    )
    max_length: Count | None = setting(
        "The most tokens that a model is shown at once. Without it, the model's context length.", None
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        for theirs, ours in _IN_THE_HARNESS.items():
            if isinstance(value, dict) and theirs in value:
                raise Invalid(f"unknown key; did you mean '{ours}'?", theirs)
        return super().expand(value)

    def __post_init__(self) -> None:
        self.one_of("type", "harness")
        for name in self.keyed(*OF_CONVERSATIONS):
            raise Invalid("is for sources. A task reads text, which `template` can make from a list of turns", name)
        if self.harness:
            for name in self.keyed():
                if name not in (*_OF_HARNESS, *_SHARED_WITH_HARNESS):
                    cure = (
                        "give files of your own under `splits`"
                        if name in ("path", "url", "hub", "split")
                        else "remove it"
                    )
                    raise Invalid(f"has no meaning beside `harness`, which defines the task; {cure}", name)
            return self.check_harness()
        for name in self.keyed(*_OF_HARNESS):
            raise Invalid("goes with `harness`", name)
        super().__post_init__()
        if self.type != "multiple_choice":
            for name in self.keyed(*_FOR_CHOICES):
                raise Invalid("goes with `type: multiple_choice`; this type reads `text_field` or `template`", name)
            return
        for name in self.keyed("text_field", "template", "split_by"):
            raise Invalid("has no meaning for `multiple_choice`; use `context` and `choices`", name)
        for one, other in (("choices", "fixed_choices"), ("label", "labels"), ("first_label", "label_in")):
            if len(self.keyed(one, other)) == 2:
                raise Invalid(f"stands in place of `{one}`; remove one of them", other)
        if len(self.fixed_choices) == 1 or not self.choices:
            raise Invalid("should be two or more", "fixed_choices" if self.fixed_choices else "choices")
        _refuse_typed_escapes(self.choice_prefix, "choice_prefix")


def check_tasks(tasks: Mapping[str, Task], runs: Runs) -> None:
    for name, run in runs.items():
        if "validation" in run.tasks:
            raise Invalid("this name is taken in metrics.json by the held-out split; rename it", "tasks", "validation")
        targets = OBJECTIVES[objective_of(runs, name)].targets
        for task in run.tasks:
            kind = tasks[task].type or "harness"
            if kind in ("last_word", "harness") and targets is not Targets.NEXT_TOKEN:
                message = f"'{task}' is a {kind} task, which needs a causal model, and this one is masked"
                raise Invalid(f"{message}. Give it perplexity or multiple_choice tasks", "runs", name, "evaluate")
