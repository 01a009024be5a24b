"""A source's `scores`, and a dataset's `where` over them."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tokenonce.config.base import Invalid, Json, Parse, Section, setting
from tokenonce.config.cleaning import (
    FineWeb,
    GopherQuality,
    GopherRepetition,
    LanguageFilter,
    check_function,
)
from tokenonce.config.hub import is_repository
from tokenonce.config.reading import parse_bound
from tokenonce.config.training import Resources
from tokenonce.config.units import Count, Expanded, FilePath, Several, Share

_KINDS = ("field", "fasttext", "classifier", "filter", "function")
_GOES_WITH = {
    "label": ("fasttext", "classifier"),
    **dict.fromkeys(("revision", "max_length", "precision", "resources"), ("classifier",)),
    **dict.fromkeys(("args", "files"), ("function",)),
}


@dataclass(frozen=True, kw_only=True)
class ModelFile(Section):
    """Where a fastText model is. `fasttext: lid.176.ftz` is short for `fasttext: {path: lid.176.ftz}`."""

    path: FilePath | None = setting("A local file.", None)
    hub: str | None = setting("A model repository on the Hugging Face Hub.", None)
    file: str | None = setting("The model's file in `hub`.", None)
    revision: str | None = setting("The branch, tag or commit of `hub`. Without it, `main`.", None)

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"path": value}

    def __post_init__(self) -> None:
        self.one_of("path", "hub")
        if self.path and "://" in self.path:
            raise Invalid("should be a local file, or {hub: REPOSITORY, file: NAME}. Fetch an address by hand")
        if self.hub and not (is_repository(self.hub) and self.file):
            raise Invalid("needs a repository and its file, as in {hub: OWNER/NAME, file: model.bin}")
        for name in self.keyed("file", "revision") if self.path else ():
            raise Invalid("goes with `hub`", name)


@dataclass(frozen=True, kw_only=True)
class Filter(Section):
    """One of the [cleaning steps](cleaning.md) that only drop documents, with its settings. `filter: fineweb` is short
    for `filter: {fineweb: {}}`.
    """

    language: LanguageFilter | None = setting("Whether a document is in the source's `language`.", None)
    gopher_quality: GopherQuality | None = setting("Whether it looks like prose.", None)
    gopher_repetition: GopherRepetition | None = setting("Whether it is free of repetition.", None)
    fineweb: FineWeb | None = setting("Whether it is more than lists and boilerplate.", None)

    @classmethod
    def expand(cls, value: Any) -> Any:
        named = value if isinstance(value, dict) else {str(value).lower(): None}
        for name in named.keys() & {"c4", "unicode", "mojibake", "whitespace", "mask"}:
            raise Invalid(f"`{name}` changes the text, so it cannot be a score. Put it under `clean`")
        return {name: {} if given is None else given for name, given in named.items()}

    def __post_init__(self) -> None:
        self.one_of(*(field.name for field in dataclasses.fields(self)))

    def step(self, language: str) -> tuple[str, Json]:
        """Its name and settings, as cleaning would have them."""
        (name,) = self.keyed()
        return name, getattr(self, name).resolved(language)


@dataclass(frozen=True, kw_only=True)
class Score(Section):
    """A [number for each document](scores.md). It needs exactly one of `field`, `fasttext`, `classifier`, `filter` and
    `function`.
    """

    field: str | None = setting("The field of each record that holds the number. Dots lead into nested fields.", None)
    fasttext: ModelFile | None = setting(
        "A fastText model, whose probability of `label` is the score. Without it, another kind must be named.", None
    )
    classifier: Expanded | None = setting(
        "A transformers model for sequence classification: its name on the Hub, or its folder. The score is the "
        "probability of `label`, or without that, the model's one logit.",
        None,
    )
    filter: Filter | None = setting(
        "A cleaning step. The score is 1 if it would keep the document, and else 0. Without it, another kind must be "
        "named.",
        None,
    )
    function: str | None = setting(
        "Your function, as `module:function`. It gets a list of texts, and returns a number or None for each.", None
    )
    label: str | None = setting("For `fasttext` and `classifier`: the label whose probability is the score.", None)
    revision: str | None = setting("For `classifier`: its branch, tag or commit on the Hub. Without it, `main`.", None)
    max_length: Count | None = setting(
        "For `classifier`: how many tokens of each document it sees. Without it, as many as it can take, up to 8,192.",
        None,
    )
    precision: Literal["fp32", "bf16", "fp16"] | None = setting(
        "For `classifier`: the type that it computes in. Without it, `fp32`.", None
    )
    resources: Resources | None = setting(
        "For `classifier`: what its GPU jobs ask for. Without it, what `gpu` in the cluster file says.", None
    )
    args: dict[str, Any] = setting("For `function`: keyword arguments to pass to it.", {})
    files: Several[FilePath] = setting("For `function`: other files that it reads.", ())

    def __post_init__(self) -> None:
        self.one_of(*_KINDS)
        for name in self.keyed(*_GOES_WITH):
            if not any(getattr(self, kind) for kind in _GOES_WITH[name]):
                raise Invalid(f"goes with {' or '.join(f'`{kind}`' for kind in _GOES_WITH[name])}", name)
        if not any(getattr(self, kind) for kind in _KINDS):
            raise Invalid("names nothing to take the score from")
        if self.fasttext and not self.label:
            raise Invalid("needs the `label` whose probability is the score, as in `label: en`")
        if self.function:
            check_function(self.function, self.args)


Bound = Annotated[float, Parse(parse_bound, "number")]


@dataclass(frozen=True, kw_only=True)
class Range(Section):
    """Which values of a score a document [may have, to be trained on](scores.md#selecting)."""

    min: Bound | None = setting("The lowest value, which is included.", None)
    max: Bound | None = setting("The highest value, which is included.", None)
    top: Share | None = setting("In place of `min`: the share of the documents to keep, from the highest down.", None)
    sources: Several[str] = setting("The sources that this applies to. Without it, all of the dataset's.", ())

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise Invalid(f"should be a range such as {{min: 3}} or {{top: 10%}}, not {value!r}")
        return value

    def __post_init__(self) -> None:
        if not self.keyed("min", "max", "top"):
            raise Invalid("needs `min`, `max` or `top`")
        if self.top == 0:
            raise Invalid("should be above 0, or nothing is left", "top")
        if self.top and self.keyed("min", "max"):
            raise Invalid("takes the place of `min` and `max`, so give only one kind", "top")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise Invalid(f"is above `max`, which is {self.max:g}, so no document could match", "min")
