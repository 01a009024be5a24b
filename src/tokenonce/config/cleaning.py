"""`clean`: what is done to a source's text before it is tokenized."""

import dataclasses
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tokenonce.config import languages
from tokenonce.config.base import Invalid, Json, Parse, Section, setting
from tokenonce.config.languages import ANY, IDEOGRAPHIC, LANGUAGE_OF, UNPUNCTUATED, UNSPACED, Language
from tokenonce.config.units import Count, FilePath, Several, Share, Whole, as_list

_NOTICES = ("terms of use", "privacy policy", "cookie policy", "uses cookies", "use of cookies", "use cookies")
_SPACES = "Marks that count as a space, as in Amharic. The default [depends on the language](cleaning.md#punctuation)."
_FULL_STOPS = (
    "Further marks that end a sentence, such as `;` in Greek. The default "
    "[depends on the language](cleaning.md#punctuation)."
)


def _check_marks(marks: Any) -> Any:
    if any(mark == "" or str(mark).isspace() for mark in as_list(marks)):
        raise ValueError("should be punctuation marks, each in quotes; for none, write []")
    return marks


Marks = Annotated[Several[str], Parse(_check_marks)]


_BY_LANGUAGE: dict[str, Mapping[str, Any]] = {
    "hint": languages.HINTED,
    "spaces": languages.SPACES,
    "full_stops": languages.FULL_STOPS,
    "also": languages.TAKEN_FOR,
    "common_words": languages.COMMON_WORDS,
}


@dataclass(frozen=True, kw_only=True)
class Step(Section):
    """A cleaning step with no settings of its own. `mojibake` and `whitespace` are written the same way. For any
    cleaning step, `true` is short for `{enabled: true}`, and `false` for `{enabled: false}`.
    """

    enabled: bool = setting("Whether the cleaning step runs.", True)

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"enabled": value}

    def defaults_for(self, language: str) -> Json:
        """The values of those settings whose default depends on the language."""
        return {}

    def resolved(self, language: str) -> Json:
        defaults: Json = {name: table.get(language) for name, table in _BY_LANGUAGE.items() if hasattr(self, name)}
        defaults |= self.defaults_for(language)
        unset: Json = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        keyed = dataclasses.replace(self, **unset).keyed()
        return {name: value for name, value in keyed.items() if value or name not in _BY_LANGUAGE}  # off is as absent


@dataclass(frozen=True, kw_only=True)
class LanguageFilter(Step):
    """Keeps only documents in the source's `language`. It does not run for `language: any`."""

    min_share: Share = setting("Drops a document if less than this share of its text is in that language.", 0.65)
    hint: bool | None = setting(
        "Whether to ask the detector again before a document is dropped, and tell it which language to expect. By "
        "default it is on for languages that are [often taken for a relative](cleaning.md#recognizing-a-language).",
        None,
    )
    also: Several[Language] | None = setting(
        "Other languages that count as the source's. By default, only Bosnian and Ndebele have one.", None
    )
    common_words: Several[str] | None = setting(
        "Some 30 of the language's commonest words, by which it is recognized in a script that the detector does not "
        "know it in. By default, [five languages](cleaning.md#recognizing-a-language) have such a list.",
        None,
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str) and value in LANGUAGE_OF:
            raise Invalid(f"is a step, to turn on or off; put `language: {value}` beside `clean`, not under it")
        return super().expand(value)

    def __post_init__(self) -> None:
        if not self.min_share:
            raise Invalid("should be above 0; `language: false` turns the step off", "min_share")

    def resolved(self, language: str) -> Json:
        return super().resolved(language) | {"language": language, "min_share": self.min_share}


@dataclass(frozen=True, kw_only=True)
class GopherQuality(Step):
    """Gopher's quality rules. A document that breaks one is dropped. To turn a rule off, set its minimum to 0, or its
    maximum share to 1. Some defaults [depend on the language](cleaning.md#languages).
    """

    min_words: Whole | None = setting(
        "The fewest words that a document may have. By default it applies to languages that put spaces between words, "
        "and to Chinese and Japanese, where each character counts as a word.",
        None,
    )
    max_words: Count = setting("The most words that a document may have.", 100_000)
    min_word_length: float | None = setting(
        "The lowest mean word length allowed, in characters. By default it applies only to English.", None
    )
    max_word_length: float | None = setting(
        "The highest mean word length allowed, in characters. By default it applies only to English.", None
    )
    max_symbols: Share = setting(
        "The highest ratio of `#` signs to words, counting punctuation marks as words. The same limit holds for "
        "ellipses.",
        0.1,
    )
    max_bullet_lines: Share = setting("The highest share of lines that may start with a bullet.", 0.9)
    max_ellipsis_lines: Share = setting("The highest share of lines that may end with an ellipsis.", 0.3)
    min_alphabetic: Share | None = setting(
        "The share of words that must contain a letter. By default it applies only to languages that put spaces "
        "between words.",
        None,
    )
    count_punctuation: bool | None = setting(
        "Whether `min_alphabetic` counts each punctuation mark as a word without a letter. By default it does so only "
        "in English.",
        None,
    )
    stop_words: Several[str] | None = setting(
        "Common words that any prose should contain. By default, only English has such a list.", None
    )
    min_stop_words: Whole = setting(
        "How many different `stop_words` a document must contain, if there is a list of them.", 2
    )
    spaces: Marks | None = setting(_SPACES, None)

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
    """Gopher's repetition rules. Each setting is the highest share that a document may have without being dropped, so 1
    turns a rule off.
    """

    paragraphs: Share = setting("The share of paragraphs that repeat an earlier paragraph.", 0.3)
    paragraph_characters: Share = setting("The share of characters that lie in repeated paragraphs.", 0.2)
    lines: Share = setting("The share of lines that repeat an earlier line.", 0.3)
    line_characters: Share = setting("The share of characters that lie in repeated lines.", 0.2)
    top_ngrams: Several[Share] | None = setting(
        "The share of characters that lie in the commonest run of 2 words, of 3 words, and so on. By default it "
        "applies only to languages that put spaces between words.",
        None,
    )
    repeated_ngrams: Several[Share] | None = setting(
        "The share of characters that lie in repeated runs of 5 words, of 6 words, and so on. By default it applies "
        "only to languages that put spaces between words.",
        None,
    )
    spaces: Marks | None = setting(_SPACES, None)

    def defaults_for(self, language: str) -> Json:
        spaced = {"top_ngrams": (0.2, 0.18, 0.16), "repeated_ngrams": (0.15, 0.14, 0.13, 0.12, 0.11, 0.1)}
        return {} if language in UNSPACED else spaced


@dataclass(frozen=True, kw_only=True)
class C4(Step):
    """C4's rules. They first remove lines from a document, and then keep or drop what is left of it."""

    min_line_words: Whole | None = setting(
        "Removes lines with fewer words than this. By default it applies only to languages that put spaces between "
        "words.",
        None,
    )
    max_word_length: Count | None = setting(
        "Removes lines that have a word of more characters than this. By default it applies only to languages that "
        "put spaces between words.",
        None,
    )
    terminal_punctuation: bool = setting("Whether to remove lines that do not end with a full stop, `!` or `?`.", False)
    citations: bool = setting("Whether to remove citation marks such as `[1]` and `[edit]`.", True)
    line_phrases: Several[str] = setting(
        "Removes lines that contain one of these phrases, in upper or lower case.", ("javascript", *_NOTICES)
    )
    document_phrases: Several[str] = setting(
        "Drops a document if its remaining lines contain one of these phrases.", ("lorem ipsum", "{")
    )
    min_sentences: Whole | None = setting(
        "Drops a document with fewer sentences left than this. By default it applies only to languages that mark the "
        "end of a sentence.",
        None,
    )
    spaces: Marks | None = setting(_SPACES, None)
    full_stops: Marks | None = setting(_FULL_STOPS, None)

    def defaults_for(self, language: str) -> Json:
        by_words = {} if language in UNSPACED else {"min_line_words": 3, "max_word_length": 1000}
        return by_words | ({} if language in UNPUNCTUATED else {"min_sentences": 5})


@dataclass(frozen=True, kw_only=True)
class FineWeb(Step):
    """FineWeb's rules about lines. A document that breaks one is dropped. To turn a rule off, set its minimum to 0, or
    its maximum share to 1.
    """

    min_punctuated_lines: Share | None = setting(
        "The share of lines that must end with a full stop, `!` or `?`. By default it applies only to languages that "
        "mark the end of a sentence.",
        None,
    )
    short_line: Whole | None = setting(
        "A line with fewer characters than this counts as short. By default it applies only to languages that put "
        "spaces between words.",
        None,
    )
    max_short_lines: Share = setting("The highest share of lines that may be short.", 0.67)
    max_repeated_characters: Share = setting("The highest share of characters that may lie in repeated lines.", 0.1)
    spaces: Marks | None = setting(_SPACES, None)
    full_stops: Marks | None = setting(_FULL_STOPS, None)

    def defaults_for(self, language: str) -> Json:
        by_length = {} if language in UNSPACED else {"short_line": 30}
        return by_length | ({} if language in UNPUNCTUATED else {"min_punctuated_lines": 0.12})


@dataclass(frozen=True, kw_only=True)
class Mask(Step):
    """Replaces e-mail and IP addresses with addresses that are reserved for examples."""

    emails: bool = setting("Whether to replace e-mail addresses.", True)
    ips: bool = setting("Whether to replace public IPv4 and IPv6 addresses.", True)


def check_function(function: str, args: Json) -> None:
    if not re.fullmatch(r"\w+(\.\w+)*:[A-Za-z_]\w*", function) or ".py:" in function:
        raise Invalid("should be module:function, as in filters:keep for the file filters.py", "function")
    try:
        json.dumps(args, sort_keys=True)
    except TypeError:
        raise Invalid("may hold only text, numbers, lists and mappings; put dates in quotes", "args") from None


@dataclass(frozen=True, kw_only=True)
class Custom(Section):
    """A cleaning step [of your own](cleaning.md#your-own-step). `filters:keep` is short for
    `{function: "filters:keep"}`.
    """

    function: str = setting(
        "Your function, as `module:function`. It gets a document's text, and returns a new text, True to keep the "
        "document unchanged, or None or False to drop it."
    )
    args: dict[str, Any] = setting("Keyword arguments to pass to the function.", {})
    files: Several[FilePath] = setting(
        "Other files that the function reads, by their paths from the working directory.", ()
    )
    position: Literal["first", "last"] = setting(
        "Whether it runs before the built-in steps that drop documents (`first`), or after them (`last`).", "last"
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"function": value} if isinstance(value, str) else value

    def __post_init__(self) -> None:
        check_function(self.function, self.args)

    @property
    def label(self) -> str:
        """Its name in the reasons for drops, where a colon ends a step's name."""
        return self.function.replace(":", ".")


REPAIRS = ("unicode", "mojibake", "whitespace")
FILTERS = ("language", "gopher_quality", "gopher_repetition", "c4", "fineweb")
_PRESETS = {"none": (), "minimal": ("unicode",), "web": REPAIRS + FILTERS}


@dataclass(frozen=True, kw_only=True)
class Cleaning(Section):
    """A preset, and the cleaning steps to add to it, adjust or turn off. `clean: web` is short for
    `clean: {preset: web}`. Naming a step turns it on, unless you set it to `false`.
    """

    preset: Literal["none", "minimal", "web"] = setting("The set of cleaning steps to start from.", "minimal")
    unicode: Step | None = setting(
        "Removes control characters, turns all line ends into LF, and normalizes to NFC.", None
    )
    mojibake: Step | None = setting("Mends UTF-8 that was once read in another encoding, such as `cafÃ©`.", None)
    whitespace: Step | None = setting("Collapses runs of spaces and of blank lines, and keeps indentation.", None)
    language: LanguageFilter | None = setting("Drops documents that are not in the source's `language`.", None)
    gopher_quality: GopherQuality | None = setting("Drops documents that do not look like prose.", None)
    gopher_repetition: GopherRepetition | None = setting("Drops documents that repeat themselves.", None)
    c4: C4 | None = setting(
        "Removes lines such as menus and cookie notices, and drops code and very short documents.", None
    )
    fineweb: FineWeb | None = setting("Drops documents that are mostly lists or boilerplate.", None)
    mask: Mask | None = setting("Replaces e-mail and IP addresses.", None)
    custom: Annotated[tuple[Custom, ...], Parse(as_list)] = setting(
        "Cleaning steps of your own. Without it, only built-in steps run.", ()
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict):  # to name a step, even with nothing after it, is to ask for it
            return {name: {} if given is None and name in _STEPS else given for name, given in value.items()}
        return {"preset": value} if isinstance(value, str) else value

    def steps(self, language: str) -> list[tuple[str, Json]]:
        """The names and settings of the steps that run, in order. Those of a `custom` step are its number."""
        own = [(step.position, (step.label, {"custom": number})) for number, step in enumerate(self.custom)]
        return [
            *self._chosen(REPAIRS, language),
            *(step for position, step in own if position == "first"),
            *self._chosen(FILTERS, language),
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


_STEPS: dict[str, type[Step]] = dict.fromkeys(REPAIRS, Step) | {
    "language": LanguageFilter,
    "gopher_quality": GopherQuality,
    "gopher_repetition": GopherRepetition,
    "c4": C4,
    "fineweb": FineWeb,
    "mask": Mask,
}
