"""From a reader's records to documents: `where`, then `text_field`, `template` or `messages`."""

import json
from collections.abc import Iterator
from typing import Any

from tokenonce.config.reading import Reading
from tokenonce.data.readers.content import MAX_DOCUMENT_BYTES, TOO_DEEP, Aside, Content
from tokenonce.data.readers.conversations import conversation_advice, conversation_document
from tokenonce.data.readers.fields import BadRecord, Joined, Record, as_text, is_null, look_up, records_advice, render
from tokenonce.data.readers.formats import format_of, read_as
from tokenonce.data.readers.pages import Page
from tokenonce.data.readers.plain_text import read_text
from tokenonce.data.readers.where import matcher


def documents_of(content: Content, aside: Aside | None = None) -> Iterator[tuple[str, int, bytes]]:
    reading, member, format = content.reading, content.member, format_of(content)
    if format is None:
        return
    fields, is_chat = reading.fields(), reading.has_conversations
    if is_chat and format in ("text", "warc", "html"):
        problem = f"this is read as {format}, which holds no conversations."
        return content.bad_record(None, "not a conversation", f"{problem} Set `format`, or narrow the source's files.")
    if format == "text" and fields == ["text"] and not (reading.template or reading.where or reading.records or aside):
        for number, data in read_text(content):
            yield member, number, data
        return
    if aside and format in ("parquet", "arrow"):  # the records of other formats have all fields
        fields.append(aside.field)
    field = None if reading.template else reading.text_field
    for number, record in _selected(content, format, read_as(format, content, fields)):
        try:
            if is_chat:
                data = conversation_document(record, reading, format)
            else:
                text = record.get(field) if type(record) is dict else None
                data = text.encode() if type(text) is str else _data_of(content, number, record)
        except (BadRecord, RecursionError, UnicodeEncodeError) as error:
            _reject(content, format, number, error, advice=_advice(content, format, number, record, error))
            continue
        if len(data) > MAX_DOCUMENT_BYTES:
            raise content.too_large(number, "Split this record's text over several records.")
        if aside:
            aside.record = record
        yield member, number, data


def records_of(content: Content, fields: list[str]) -> Iterator[tuple[int, Record]]:
    if not (format := format_of(content)):
        return
    for number, value in _selected(
        content, format, read_as(format, content, [*fields, *content.reading.where], whole=True)
    ):
        try:
            record = _as_record(value)
            json.dumps(record, ensure_ascii=False, skipkeys=True, default=as_text).encode()  # all of it is Unicode
        except (BadRecord, RecursionError, UnicodeEncodeError) as error:
            _reject(content, format, number, error)
        else:
            yield number, record


def _selected(content: Content, format: str, records: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    wanted = {field: matcher(field, condition) for field, condition in content.reading.where.items()}

    def is_wanted(numbered: tuple[int, Any]) -> bool:
        number, record = numbered
        try:
            for field, matches in wanted.items():
                found = look_up(record, field)
                if not matches(found if isinstance(found, list) else [found]):
                    content.leave_out(number, "where")
                    return False
        except (BadRecord, RecursionError) as error:
            _reject(content, format, number, error, "Check `where`.", _about_wrappers(content, format, number, record))
            return False
        return True

    return filter(is_wanted, records) if wanted else records


def _as_record(value: Any) -> Record:
    if isinstance(value, dict):
        return value
    if isinstance(value, str) or value is None:  # a JSON array or JSON Lines of bare texts
        return {"text": value}
    raise BadRecord(f"a record should be a JSON object or a text, not {value!r:.60}.", "not a record")


def _data_of(content: Content, number: int, value: Any) -> bytes:
    reading = content.reading
    if isinstance(value, dict) and isinstance(value.get("text"), Page):
        if reading.template:
            raise content.refusal("this is a web page, whose text `extract` finds. Remove `template`.", number)
        if isinstance(page := look_up(value, reading.text_field), Page):
            return page
    data = _text_of(value, reading).encode()
    is_first = number == 1 and content.unit != "row" and not (reading.records or reading.template)
    items = look_up(value, reading.text_field) if is_first and isinstance(value, dict) else None
    return Joined(data) if isinstance(items, list) and len(items) > 1 else data


def _text_of(value: Any, reading: Reading) -> str:
    if value is None:
        return ""
    if reading.template:
        return render(reading.template, _as_record(value))
    found = look_up(_as_record(value), reading.text_field)
    for item in found if isinstance(found, list) else [found]:
        # JSON does not keep a number's spelling, and a column of numbers is most likely the wrong column.
        if not (isinstance(item, str | bytes | list | dict) or is_null(item)):
            problem = f"'{reading.text_field}' holds {item}, which is not text."
            raise BadRecord(f'{problem} To use it as text, set `template: "{{{reading.text_field}}}"`.', "not text")
    return as_text(found)


def _advice(content: Content, format: str, number: int, record: Any, error: Exception) -> str:
    reading = content.reading
    if reading.on_error == "skip" or (reading.has_conversations and getattr(error, "reason", "") != "missing field"):
        return ""
    return conversation_advice(record, reading) or _about_wrappers(content, format, number, record)


def _about_wrappers(content: Content, format: str, number: int, record: Any) -> str:
    return records_advice(record) if number == 1 and format.startswith("json") and not content.reading.records else ""


def _reject(content: Content, format: str, number: int, error: Exception, cure: str = "", advice: str = "") -> None:
    if isinstance(error, UnicodeEncodeError):
        near = error.object[max(0, error.start - 30) : error.start + 1]
        what = "half of a surrogate pair" if format.startswith("json") else "a byte that is not UTF-8"
        content.bad_record(number, "bad character", f"the text holds {what}, at the end of {near!r}. Mend the record.")
    elif not isinstance(error, BadRecord):
        content.bad_record(number, "too deep", TOO_DEEP)
    elif error.reason != "missing field":
        content.bad_record(number, error.reason, f"{error}{advice}")
    else:
        if format == "text":
            cure = "This file is read as plain text. Set `format` if it is not, or else give it a source of its own."
        cure = cure or "Check the fields that the source names." * content.reading.has_conversations
        cure = cure or ("Check `template`." if content.reading.template else "Set `text_field` to the text's field.")
        content.bad_record(number, error.reason, f"{error} {cure}{advice}")
