import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenonce.config.errors import UserError

TEXTS = ["Café 🙂", "NA", "null", "007", 'a "quote"\r\nand a break\u2028', "\0"]
RECORDS = [{"id": number, "text": text} for number, text in enumerate(TEXTS)]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
LAYOUTS = {
    "lines": LINES,
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2) + "\n",
    "as jq prints": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped by hand": "\n".join(json.dumps(record, separators=(",\n ", ": ")) for record in RECORDS),
    "arrays joined by cat": json.dumps(RECORDS[:2]) + "\n[]\n" + json.dumps(RECORDS[2:]),
}
SAVED = {
    "clean": str.encode,
    "utf-8 mark": lambda text: text.encode("utf-8-sig"),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "capitals": lambda text: text.replace('"text"', '"Text"').encode(),
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_however_it_was_saved_and_named(files, layout, saved):
    for name in ("a.jsonl", "A (1).JSON", "a.ndjson", "part-00000", "a.txt"):
        assert files.texts(name, SAVED[saved](LAYOUTS[layout])) == TEXTS


@given(st.lists(st.dictionaries(st.text(max_size=3), VALUES, max_size=3), max_size=5), st.booleans())
def test_records_are_those_that_json_loads_gives(files, tiny_blocks, records, escaped):
    assert files.records("a.json", json.dumps(records, ensure_ascii=escaped)) == records
    assert files.records("a.json", "\n".join(json.dumps(r, ensure_ascii=escaped) for r in records)) == records


def test_an_array_cut_anywhere_is_refused_even_when_skipping(files, tiny_blocks):
    whole = json.dumps([{"text": "é\n", "n": [1.5e3, None, True]}] * 2)
    for end in range(1, len(whole)):
        assert "truncated" in files.refusal("a.json", whole[:end], on_error="skip")


def test_a_mistake_in_an_array_is_placed_by_line_and_record(files, tiny_blocks):
    data = '[\n{"text": "a"},\n{"text": "b"}\n{"text": "c"},\n' + '{"text": "d"},\n' * 9
    assert files.refusal("a.json", data).startswith("a.json, record 2: line 4 is not valid JSON: expecting ','")


def test_format_text_reads_json_as_it_stands(files):
    assert files.texts("a.json", LINES, format="text") == [LINES]


@pytest.mark.parametrize("text", ["[1] A footnote\n", "{braces} first\n", '"Quoted," she said\n', "BZh9 is text\n"])
def test_prose_that_starts_like_a_format_stays_prose(files, text):
    assert files.texts("a.txt", text) == [text]


def test_lines_from_other_tools(files):
    data = '{"text": "a", "score": NaN}\n\ufeff{"text": "b", "title": "\\ud83d"}\n"c"\n{"text": null}\n{"text": NaN}'
    assert files.texts("a.jsonl", data) == ["a", "b", "c", "", ""]
    assert files.texts("a.json", '["a", null, {"text": "b", "n": NaN}]') == ["a", "", "b"]
    assert files.texts("a.jsonl", LINES.replace("\n", "\r")) == TEXTS


@pytest.mark.parametrize("position", [1, 2])
@pytest.mark.parametrize(
    ("line", "reason", "told"),
    [
        (b'{"text": "cut sho', "bad JSON", "unterminated string"),
        (b"{'text': 'Python'}", "bad JSON", "double quotes"),
        (b"<html>", "bad JSON", "<html>"),
        (b'{"text": "a", "n": ' + b"1" * 5000 + b"}", "bad JSON", "too long"),
        (b'{"text": "caf\xe9"}', "bad byte", "0xE9"),
        (b'{"text": "half \\ud83d"}', "bad character", "surrogate"),
        (b'{"id": 1, "body": "b"}', "missing field", "The fields are: 'id', 'body'. Set `text_field`"),
        (b'{"text": 1.50}', "not text", "template"),
        (b'{"text": {"en": "a"}}', "not text", "'en'"),
        (b"12", "not a record", "12"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_refused_or_skipped_alone(files, position, line, reason, told):
    lines = [b'{"text": "one"}', b'{"text": "two"}']
    lines.insert(position - 1, line)
    message = files.refusal("a.jsonl", b"\n".join(lines))
    assert message.startswith(f"a.jsonl, line {position}: ")
    assert told in message
    read = files.read("a.jsonl", b"\n".join(lines), on_error="skip")
    assert (read.texts, read.skipped) == (["one", "two"], [(reason, f"line {position}")])


def test_an_array_skips_a_record_whose_text_is_bad(files):
    read = files.read("a.json", b'[{"text": "\xe9"}, {"text": "\\ud83d"}, {"text": "ok"}]', on_error="skip")
    assert (read.texts, read.skipped) == (["ok"], [("bad byte", "record 1"), ("bad character", "record 2")])


def test_whole_records_hold_nothing_that_a_tokenizer_would_refuse(files):
    with pytest.raises(UserError, match=r"line 1: .* surrogate"):
        files.records("a.jsonl", '{"choices": ["a", "\\ud83d"]}')
