"""`clean`: what is done to a source's text before it is tokenized."""

import dataclasses
import json
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tokenonce.config.base import Invalid, Json, Parse, Section, setting
from tokenonce.config.languages import ANY, IDEOGRAPHIC, LANGUAGES, UNPUNCTUATED, UNSPACED
from tokenonce.config.units import Count, FilePath, Several, Share, Whole, as_list

_NOTICES = ("terms of use", "privacy policy", "cookie policy", "uses cookies", "use of cookies", "use cookies")


@dataclass(frozen=True, kw_only=True)
class Step(Section):
    """A step of cleaning. `true` or `false` may stand for the mapping."""

    enabled: bool = setting("Whether the step runs.", True)

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"enabled": value}

    def defaults_for(self, language: str) -> Json:
        """The values of those settings whose default depends on the language."""
        return {}

    def resolved(self, language: str) -> Json:
        unset = {name: value for name, value in self.defaults_for(language).items() if getattr(self, name) is None}
        return dataclasses.replace(self, **unset).keyed()


@dataclass(frozen=True, kw_only=True)
class LanguageFilter(Step):
    """Keeps documents in the source's `language`."""

    min_share: Share = setting("The least share of a document's text that is in that language.", 0.65)

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str) and value in LANGUAGES:
            raise Invalid(f"is a step, to turn on or off; put `language: {value}` beside `clean`, not under it")
        return super().expand(value)

    def __post_init__(self) -> None:
        if not self.min_share:
            raise Invalid("should be above 0; `language: false` turns the step off", "min_share")

    def resolved(self, language: str) -> Json:
        return {"language": language, "min_share": self.min_share}


@dataclass(frozen=True, kw_only=True)
class GopherQuality(Step):
    """Gopher's quality rules. A lower limit of 0, or an upper share of 1, turns a rule off."""

    min_words: Whole | None = setting("The fewest words: 50, where words can be counted.", None)
    max_words: Count = setting("The most words.", 100_000)
    min_word_length: float | None = setting("The least mean length of a word: 3 for English.", None)
    max_word_length: float | None = setting("The greatest mean length of a word: 10 for English.", None)
    max_symbols: Share = setting("The most `#` signs, and the most ellipses, for each word.", 0.1)
    max_bullet_lines: Share = setting("The greatest share of lines that start with a bullet.", 0.9)
    max_ellipsis_lines: Share = setting("The greatest share of lines that end with an ellipsis.", 0.3)
    min_alphabetic: Share | None = setting("The least share of words with a letter: 0.8, given spaces.", None)
    count_punctuation: bool | None = setting("Whether punctuation lowers that share: true for English.", None)
    stop_words: Several[str] | None = setting("Words that any prose holds: Gopher's eight for English.", None)
    min_stop_words: Whole = setting("How many different `stop_words` a document needs.", 2)

    def __post_init__(self) -> None:
        if (self.min_words or 0) > self.max_words:
            raise Invalid("should not be above max_words", "min_words")

    def defaults_for(self, language: str) -> Json:
        if language in UNSPACED:
            return {"min_words": 50} if language in IDEOGRAPHIC else {}
        spaced = {"min_words": 50, "min_alphabetic": 0.8}
        stop_words = ("the", "be", "to", "of", "and", "that", "have", "with")
        english = {"min_word_length": 3.0, "max_word_length": 10.0, "count_punctuation": True, "stop_words": stop_words}
        return spaced | english if language == "en" else spaced


@dataclass(frozen=True, kw_only=True)
class GopherRepetition(Step):
    """Gopher's repetition rules. Each setting is the greatest share allowed, so 1 turns a rule off."""

    paragraphs: Share = setting("Of paragraphs, those that repeat an earlier one.", 0.3)
    paragraph_characters: Share = setting("Of characters, those in such paragraphs.", 0.2)
    lines: Share = setting("Of lines, those that repeat an earlier one.", 0.3)
    line_characters: Share = setting("Of characters, those in such lines.", 0.2)
    top_ngrams: Several[Share] | None = setting(
        "Of characters, those in the commonest 2-gram, 3-gram and so on: [0.2, 0.18, 0.16], given spaces.", None
    )
    repeated_ngrams: Several[Share] | None = setting(
        "Of characters, those in repeated 5-grams, 6-grams and so on: [0.15, 0.14, … 0.1], given spaces.", None
    )

    def defaults_for(self, language: str) -> Json:
        spaced = {"top_ngrams": (0.2, 0.18, 0.16), "repeated_ngrams": (0.15, 0.14, 0.13, 0.12, 0.11, 0.1)}
        return {} if language in UNSPACED else spaced


@dataclass(frozen=True, kw_only=True)
class C4(Step):
    """C4's rules, which remove lines and then judge what is left."""

    min_line_words: Whole | None = setting("Remove lines with fewer words: 3, given spaces.", None)
    max_word_length: Count | None = setting("Remove lines with a longer word: 1000, given spaces.", None)
    terminal_punctuation: bool = setting("Remove lines that do not end as a sentence does.", False)
    citations: bool = setting("Remove marks such as `[1]` and `[edit]`.", True)
    line_phrases: Several[str] = setting("Remove lines that hold one of these, in any case.", ("javascript", *_NOTICES))
    document_phrases: Several[str] = setting("Drop documents that still hold one of these.", ("lorem ipsum", "{"))
    min_sentences: Whole | None = setting("Drop documents with fewer sentences: 5, given full stops.", None)

    def defaults_for(self, language: str) -> Json:
        by_words = {} if language in UNSPACED else {"min_line_words": 3, "max_word_length": 1000}
        return by_words | ({} if language in UNPUNCTUATED else {"min_sentences": 5})


@dataclass(frozen=True, kw_only=True)
class FineWeb(Step):
    """FineWeb's line rules. A lower limit of 0, or an upper share of 1, turns a rule off."""

    min_punctuated_lines: Share | None = setting(
        "The least share of lines that end as a sentence does: 0.12, given full stops.", None
    )
    short_line: Whole | None = setting("A line with fewer characters is short: 30, given spaces.", None)
    max_short_lines: Share = setting("The greatest share of short lines.", 0.67)
    max_repeated_characters: Share = setting("The greatest share of characters in repeated lines.", 0.1)

    def defaults_for(self, language: str) -> Json:
        by_length = {} if language in UNSPACED else {"short_line": 30}
        return by_length | ({} if language in UNPUNCTUATED else {"min_punctuated_lines": 0.12})


@dataclass(frozen=True, kw_only=True)
class Mask(Step):
    """Replaces addresses by ones that are reserved for examples."""

    emails: bool = setting("Mask e-mail addresses.", True)
    ips: bool = setting("Mask public IPv4 and IPv6 addresses.", True)


@dataclass(frozen=True, kw_only=True)
class Custom(Section):
    """A step of your own. `module:function` may stand for the mapping."""

    function: str = setting(
        "`module:function`. It takes a text, and returns a text, True to keep it, or None or False."
    )
    args: dict[str, Any] = setting("Its keyword arguments.", {})
    files: Several[FilePath] = setting("Other files that it reads, by their paths from the working directory.", ())
    position: Literal["first", "last"] = setting("Whether it runs before the filters, or after them.", "last")

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"function": value} if isinstance(value, str) else value

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w+(\.\w+)*:[A-Za-z_]\w*", self.function) or ".py:" in self.function:
            raise Invalid("should be module:function, as in filters:keep for the file filters.py", "function")
        try:
            json.dumps(self.args, sort_keys=True)
        except TypeError:
            raise Invalid("may hold only text, numbers, lists and mappings; put dates in quotes", "args") from None

    @property
    def label(self) -> str:
        """Its name in the reasons for drops, where a colon ends a step's name."""
        return self.function.replace(":", ".")


_REPAIRS = ("unicode", "mojibake", "whitespace")
_FILTERS = ("language", "gopher_quality", "gopher_repetition", "c4", "fineweb")
_PRESETS = {"none": (), "minimal": ("unicode",), "web": _REPAIRS + _FILTERS}


@dataclass(frozen=True, kw_only=True)
class Cleaning(Section):
    """Cleaning: a preset, and steps to add, adjust or turn off. A preset's name may stand for the mapping."""

    preset: Literal["none", "minimal", "web"] = setting("The steps to start from.", "minimal")
    unicode: Step | None = setting("Remove control characters, make line ends LF, and compose to NFC.", None)
    mojibake: Step | None = setting("Mend UTF-8 that was once read in another encoding.", None)
    whitespace: Step | None = setting("Collapse spaces and blank lines, but not indentation.", None)
    language: LanguageFilter | None = setting("Drop documents in other languages.", None)
    gopher_quality: GopherQuality | None = setting("Drop what does not look like prose.", None)
    gopher_repetition: GopherRepetition | None = setting("Drop what repeats itself.", None)
    c4: C4 | None = setting("Remove menus and notices, and drop code and stubs.", None)
    fineweb: FineWeb | None = setting("Drop lists and boilerplate.", None)
    mask: Mask | None = setting("Mask e-mail and IP addresses. No preset does.", None)
    custom: Annotated[tuple[Custom, ...], Parse(as_list)] = setting("Steps of your own.", ())

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict):  # to name a step, even with nothing after it, is to ask for it
            return {name: {} if given is None and name in _STEPS else given for name, given in value.items()}
        return {"preset": value} if isinstance(value, str) else value

    def steps(self, language: str) -> list[tuple[str, Json]]:
        """The names and settings of the steps that run, in order. Those of a `custom` step are its number."""
        own = [(step.position, (step.label, {"custom": number})) for number, step in enumerate(self.custom)]
        return [
            *self._chosen(_REPAIRS, language),
            *(step for position, step in own if position == "first"),
            *self._chosen(_FILTERS, language),
            *(step for position, step in own if position == "last"),
            *self._chosen(("mask",), language),
        ]

    def _chosen(self, names: tuple[str, ...], language: str) -> list[tuple[str, Json]]:
        chosen = []
        for name in names:
            step = getattr(self, name) or _STEPS[name](enabled=name in _PRESETS[self.preset])
            if step.enabled and (name, language) != ("language", ANY):
                chosen.append((name, step.resolved(language)))
        return chosen


_STEPS: dict[str, type[Step]] = dict.fromkeys(_REPAIRS, Step) | {
    "language": LanguageFilter,
    "gopher_quality": GopherQuality,
    "gopher_repetition": GopherRepetition,
    "c4": C4,
    "fineweb": FineWeb,
    "mask": Mask,
}
