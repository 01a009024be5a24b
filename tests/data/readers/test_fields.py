import json
import re
import subprocess
import sys

import pytest
from pydantic import TypeAdapter, ValidationError

from tokenonce.config.reading import Reading
from tokenonce.data.readers import BadRecord, look_up, render

RECORD = {
    "title": "A {title}",
    "year": 1984,
    "note": None,
    "a.b": "dotted",
    "meta": {"Set Name": "books", "tags": ["old", "long"]},
    "turns": [{"who": "Ann", "says": "Hi"}, {"who": "Bob", "says": "Hello"}],
}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{title} ({year}){note}{note.deeper}", "A {title} (1984)"),
        ("{{plain}} {a.b}", "{plain} dotted"),
        ("{META.set name}", "books"),
        ("{turns.0.who} {turns[1].who} {turns.-1.says}", "Ann Bob Hello"),
        ("{turns.says}", "Hi\nHello"),
        ("Chat:\n{turns:{who}: {says}}", "Chat:\nAnn: Hi\nBob: Hello"),
        ("{meta.tags:- {}}", "- old\n- long"),
    ],
)
def test_templates(template, text):
    assert render(template, RECORD) == text


@pytest.mark.parametrize(
    "template",
    [
        "{title.upper}",
        "{__class__}",
        "{year.real}",
        "{turns.__len__}",
        "{meta.keys}",
        "{turns.2}",
        "{title:{x}}",
        "{meta}",
    ],
)
def test_a_template_reaches_data_and_nothing_else(template):
    with pytest.raises(BadRecord):
        render(template, RECORD)


def test_a_look_up_keeps_types_and_lists_the_fields_at_the_level_that_failed():
    assert look_up(RECORD, "year") == 1984
    assert look_up(RECORD, "turns.who") == ["Ann", "Bob"]
    with pytest.raises(BadRecord, match=r"no field 'name'\. The fields are: 'Set Name', 'tags'"):
        look_up(RECORD, "meta.name")


def test_text_field_and_template_make_the_documents(files):
    assert files.texts("a.jsonl", json.dumps(RECORD), text_field="meta.Set Name") == ["books"]
    assert files.texts("a.jsonl", json.dumps(RECORD), text_field="turns.says") == ["Hi\nHello"]
    assert files.texts("a.txt", "a\nb", split_by="line", template="Say: {text}") == ["Say: a", "Say: b"]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"lang": "en"}, "ac"),
        ({"lang": ["no", "de"]}, "b"),
        ({"stars": 5}, "ab"),
        ({"good": True}, "a"),
        ({"lang": "en", "good": False}, "c"),
    ],
)
def test_where_means_the_same_for_typed_and_untyped_files(files, where, kept):
    rows = [("a", "en", 5, True), ("b", "no", 5.0, False), ("c", "en", None, False)]
    names = ("text", "lang", "stars", "good")
    as_json = json.dumps([dict(zip(names, row, strict=True)) for row in rows])
    as_csv = "\n".join(",".join(map(str, row)) for row in [names, *rows])
    for read in (files.read("a.json", as_json, where=where), files.read("a.csv", as_csv, where=where)):
        assert read.texts == list(kept)
        assert [reason for reason, _ in read.skipped] == ["where"] * (3 - len(kept))


def test_where_matches_any_item_of_a_list_and_refuses_a_misspelt_field(files):
    assert files.texts("a.jsonl", json.dumps(RECORD), text_field="a.b", where={"meta.tags": "long"}) == ["dotted"]
    assert "Check `where`" in files.refusal("a.jsonl", json.dumps(RECORD), where={"yaer": 1984})


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"encoding": "ansi"}, "such as utf-8, cp1252"),
        ({"encoding": "base64"}, "such as utf-8, cp1252"),
        ({"template": "{title"}, "for plain braces"),
        ({"template": "{title!r}"}, "only a colon"),
        ({"template": "{year:>9}"}, "only a colon"),
        ({"template": "title"}, "name a field"),
        ({"template": {"title": None}}, "in quotes"),
        ({"template": r"{title}\n{body}"}, "double quotes"),
        ({"template": "{title}", "text_field": "body"}, "takes the place of text_field"),
        ({"split_by": {"separator": r"\n\n"}}, "double quotes"),
        ({"where": {"meta": {"set": "books"}}}, "with dots"),
        ({"where": {"lang": []}}, "at least one"),
        ({"delimiter": "::"}, "one character"),
    ],
)
def test_mistakes_in_settings_are_found_before_any_file_is_read(settings, told):
    with pytest.raises(ValidationError, match=re.escape(told)):
        TypeAdapter(Reading).validate_python(settings)


def test_the_planner_pays_for_no_reader():
    code = (
        "import sys, tokenonce.data.readers; print(sorted({'pyarrow', 'orjson', 'isal', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
