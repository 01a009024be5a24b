"""The settings of a source or a task that turn a file's bytes into documents."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tokenonce.config.base import Invalid, Parse, Section, setting
from tokenonce.config.template import template_fields
from tokenonce.config.units import as_list


def _parse_encoding(value: Any) -> str:
    """Python's own name for an encoding, so that two spellings share a key."""
    try:
        b"text".decode(str(value), "ignore")  # refuses codecs such as base64, which `lookup` accepts
        name = codecs.lookup(str(value)).name
    except (LookupError, ValueError):
        raise ValueError(f"should be an encoding such as utf-8, cp1252 or latin-1, not {value!r}") from None
    # These three rest on a byte-order mark, which the readers look for under the default too.
    return "utf-8" if name in ("utf-8-sig", "utf-16", "utf-32") else name


def _parse_delimiter(value: Any) -> str:
    delimiter = "\t" if value in ("tab", r"\t") else str(value)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"should be one character such as ';', or tab, not {value!r}")
    return delimiter


def _parse_quoted(value: Any) -> Any:
    if str(value).lower() not in ("always", "true", "false", "yes", "no", "on", "off", "1", "0", "t", "f", "y", "n"):
        raise ValueError(f"should be true, false or always, not {value!r}")
    return value.lower() if isinstance(value, str) else value


Bounds = dict[str, int | float]  # `min`, `max` or both
Condition = tuple[str, ...] | Bounds  # the values that a field may have


def parse_bound(value: Any, *at: str) -> int | float:
    """A whole number is an int however it is spelt, so that 3 and 3.0 share a key."""
    with suppress(ValueError):
        return int(str(value))
    with suppress(ValueError):
        if abs(number := float(str(value))) < 1e300:
            return int(number) if number.is_integer() else number
    raise Invalid(f"should be a number such as 3 or 0.9, not {str(value)!r}", *at)


def _parse_bounds(value: dict[Any, Any]) -> Bounds:
    bounds = {end: parse_bound(value[end], end) for end in ("min", "max") if value.get(end) is not None}
    if not bounds or set(value) - {"min", "max"}:
        raise ValueError(
            "should be a value, a list, or bounds such as {min: 3, max: 5}. "
            "Name a nested field with dots, as in `meta.language: en`"
        )
    if len(bounds) == 2 and bounds["min"] > bounds["max"]:
        raise Invalid(f"is above `max`, which is {bounds['max']}, so no record could match", "min")
    return bounds


def _parse_condition(value: Any) -> Condition:
    if isinstance(value, dict):
        return _parse_bounds(value)
    values = as_list(value)
    if not values or any(choice is None or isinstance(choice, dict | list) for choice in values):
        raise ValueError(f"should be at least one text, number, true or false, not {value!r}")
    return tuple(map(str, values))


def _refuse_typed_escapes(text: str | None, *at: str) -> None:
    if text and re.search(r"\\n(?![a-z])", text):  # LaTeX's \newpage is meant as it stands
        raise Invalid(r"holds a backslash and an n. YAML reads \n as a line break only within double quotes", *at)


def _parse_template(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError('should stand in quotes, as in "{title}: {body}"')
    try:
        fields = template_fields(value)
    except ValueError as error:
        raise ValueError(f"{error}. Write {{{{ and }}}} for plain braces") from None
    if not any(fields):
        raise ValueError(f"should name a field in braces, as in {{text}}, not {value!r}")
    _refuse_typed_escapes(value)
    return value


def _parse_system(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(r"[\w.-]*\w", value):
        raise ValueError(f'would be this very word. For the text of a field, write "{{{value}}}"')
    if isinstance(value, str) and not re.search(r"[{}]", value):
        _refuse_typed_escapes(value)
        return value
    return _parse_template(value)


def _parse_field(value: Any) -> str:
    if not isinstance(value, str) or not value or "{" in value:
        raise ValueError(f"should be the name of a field, with no braces, not {value!r}")
    return value


def _parse_field_or_none(value: Any) -> str:
    return "" if value is False or value in ("false", "False") else _parse_field(value)


Field = Annotated[str, Parse(_parse_field, "text")]
FieldOrNone = Annotated[str, Parse(_parse_field_or_none, "text or false")]
Extraction = Literal["fast", "precise", "all"]
Template = Annotated[str, Parse(_parse_template, "text")]
Encoding = Annotated[str, Parse(_parse_encoding, "text")]
Delimiter = Annotated[str, Parse(_parse_delimiter, "text")]


@dataclass(frozen=True, kw_only=True)
class SplitBy(Section):
    """How plain text is divided into documents. Write `file`, `paragraph`, `line` or `{separator: "…"}`."""

    unit: Literal["file", "paragraph", "line"] = setting(
        "What one document is. Paragraphs are separated by blank lines.", "file"
    )
    separator: str | None = setting("In place of `unit`: the text that stands between two documents.", None)

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"unit": value} if isinstance(value, str) else value

    def __post_init__(self) -> None:
        if self.separator == "" or (self.separator and self.unit != "file"):
            raise Invalid("should be some text, and stand alone", "separator")
        _refuse_typed_escapes(self.separator, "separator")


@dataclass(frozen=True, kw_only=True)
class Messages(Section):
    """Where a record's [turns](conversations.md) are. Write the field that lists them, or a template for each role."""

    field: Field | None = setting("The field that lists the turns. It stands alone.", None)
    system: Annotated[str, Parse(_parse_system, "text")] | None = setting(
        "A template or a fixed text for the system's turn. Where it comes out blank, there is no such turn.", None
    )
    history: Field | None = setting("The field that lists earlier turns, or `[question, answer]` pairs.", None)
    user: Template | None = setting("The template for the user's turn.", None)
    reasoning: Template | None = setting("The template for what the assistant thinks before it answers.", None)
    assistant: Template | None = setting("The template for the assistant's turn.", None)

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str) and "{" in value:
            raise Invalid('should be a field, or a template for each role, as in {user: "{q}", assistant: "{a}"}')
        return {"field": value} if isinstance(value, str) else value

    def __post_init__(self) -> None:
        self.one_of("field", "user")
        for name in self.keyed("system", "history", "reasoning", "assistant") if self.field else ():
            raise Invalid("goes with `user`, and not with `field`", name)
        if self.reasoning and not self.assistant:
            raise Invalid("goes with `assistant`", "reasoning")

    def fields(self) -> list[str]:
        templates = filter(None, [self.system, self.user, self.reasoning, self.assistant])
        return [*filter(None, [self.field, self.history]), *(name for t in templates for name in template_fields(t))]


OF_CONVERSATIONS = ("messages", "chosen", "rejected", "system", "tools")


@dataclass(frozen=True, kw_only=True)
class Reading(Section):
    """The settings that turn a file's bytes into documents."""

    format: Literal["jsonl", "json", "text", "csv", "tsv", "parquet", "arrow", "warc", "wet", "html"] | None = setting(
        "The format of the files. Without it, each file's first bytes and name decide.", None
    )
    records: str | None = setting(
        'For JSON that wraps its records, as in `{"data": [...]}`: the field that holds their list.', None
    )
    text_field: str = setting(
        "The field that holds a record's text. Dots lead into nested fields, as in `meta.title`.", "text"
    )
    template: Template | None = setting(
        'In place of `text_field`: makes the text from several fields, as in `"{title}: {body}"`.', None
    )
    where: dict[str, Annotated[Condition, Parse(_parse_condition)]] = setting(
        "Maps fields to a value, a list of values, or bounds that include their ends, as in "
        "`{language: en, score: {min: 3}}`. Only records that match are read.",
        {},
    )
    split_by: SplitBy = setting("Where one document ends and the next begins in a plain text file.", SplitBy())
    extract: Extraction = setting(
        "What is taken from a [web page](web-pages.md): its main text, found the `fast` or the `precise` way, or `all` "
        "of its text.",
        "fast",
    )
    encoding: Encoding = setting("The encoding of text files that start with no byte-order mark.", "utf-8")
    delimiter: Delimiter | None = setting(
        "The character between the cells of a CSV file. Without it, the header line decides.", None
    )
    quoted: Annotated[bool | Literal["always"], Parse(_parse_quoted, "true, false or `always`")] = setting(
        "Whether double quotes enclose cells in CSV and TSV files. If false, a quote is ordinary text. With `always`, "
        "even a cell whose lines look like rows is taken for one cell.",
        True,
    )
    on_error: Literal["fail", "skip"] = setting(
        "Whether a bad record stops the workflow (`fail`), or is counted and left out (`skip`).", "fail"
    )
    messages: Messages | None = setting(
        "Reads each record as a [conversation](conversations.md): the field that lists its turns, or a template for "
        "each role. Without it or `chosen`, records are plain text.",
        None,
    )
    chosen: Field | None = setting(
        "For [pairs of answers](conversations.md#pairs-of-answers): the field that holds the better one.", None
    )
    rejected: Field | None = setting("For pairs of answers: the field that holds the worse one.", None)
    system: FieldOrNone | None = setting(
        "The field that holds the system's turn of a conversation that has none, or false for no field. Without it, "
        "`system`, if `messages` is a field and the record has one.",
        None,
    )
    tools: FieldOrNone | None = setting(
        "The field that lists the tools that the assistant may call, or false for no field. Without it, `tools`, if "
        "`messages` is a field and the record has one.",
        None,
    )

    def __post_init__(self) -> None:
        getattr(super(), "__post_init__", lambda: None)()  # a source is a Location too
        if self.template and self.text_field != "text":
            raise Invalid("takes the place of text_field, so give only one of the two", "template")
        if bool(self.chosen) != bool(self.rejected):
            has, lacks = ("chosen", "rejected") if self.chosen else ("rejected", "chosen")
            raise Invalid(f"needs `{lacks}` beside it", has)
        if self.chosen and self.chosen == self.rejected:
            raise Invalid("should be another field than `chosen`", "rejected")
        for name in () if self.has_conversations else self.keyed("system", "tools"):
            raise Invalid("goes with `messages`", name)
        for name in self.keyed("text_field", "template", "split_by", "extract") if self.has_conversations else ():
            raise Invalid("is for plain text, and this source holds conversations; remove it", name)
        if self.messages and self.messages.user and bool(self.messages.assistant) == self.has_pairs:
            if self.has_pairs:
                raise Invalid("has no place beside `chosen`, which is the answer", "messages", "assistant")
            raise Invalid("needs a template for `assistant` too, or there is nothing to learn", "messages")

    @property
    def has_conversations(self) -> bool:
        return bool(self.messages or self.chosen)

    @property
    def has_pairs(self) -> bool:
        return bool(self.chosen)

    def fields(self) -> list[str]:
        """Those that every record must have."""
        if self.has_conversations:
            named = filter(None, [self.chosen, self.rejected, self.system, self.tools])
            return [*(self.messages.fields() if self.messages else ()), *named, *self.where]
        return [*(template_fields(self.template) if self.template else [self.text_field]), *self.where]
