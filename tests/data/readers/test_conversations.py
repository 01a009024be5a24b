import csv
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import TypeAdapter, ValidationError

from tokenonce.config.reading import Reading
from tokenonce.config.source import Source
from tokenonce.config.task import Task
from tokenonce.data.chat.conversation import conversation_in, plain_text, readable, turns_of
from tokenonce.data.readers import read_documents

ALPACA = {"user": "{instruction}\n{input}", "assistant": "{output}"}
PAIRS = {"chosen": "chosen", "rejected": "rejected"}
WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"town": {"type": "string"}}}}
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"town": "Köln", "days": 2}}}


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


SYSTEM, ASKED, GOOD, BAD = (
    turn("system", "Be kind."),
    turn("user", "Hi?"),
    turn("assistant", "Hi!"),
    turn("assistant", "No"),
)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def documents(files, name, data, **settings):
    return [document for *_, document in files._start(read_documents, name, data, settings, [])]


def one(files, record, **settings):
    [document] = documents(files, "a.jsonl", lines(record), **settings)
    return conversation_in(document)


def as_parquet(records):
    pq.write_table(pa.Table.from_pylist(records), sink := io.BytesIO())
    return sink.getvalue()


def as_csv(records):
    writer = csv.DictWriter(sink := io.StringIO(), records[0])
    writer.writeheader()
    writer.writerows({k: v if isinstance(v, str) else json.dumps(v) for k, v in record.items()} for record in records)
    return sink.getvalue()


def test_three_ways_to_write_tool_use_give_the_same_bytes(files):
    called = json.dumps(CALL["function"])
    sharegpt = {
        "system": "Be kind.",
        "tools": json.dumps([WEATHER]),
        "messages": [
            {"from": "human", "value": "Hi?"},
            {"from": "function_call", "value": called},
            {"value": '{"rain": true}', "from": "observation"},
            {"from": "gpt", "value": "Hi!", "weight": 1},
        ],
    }
    call = {"function": {"arguments": json.dumps(CALL["function"]["arguments"]), "name": "weather"}}
    tools = [{"type": "function", "function": WEATHER}]
    calling = turn("assistant", None, tool_calls=[call])
    openai = {
        "tools": tools,
        "system": "Unused.",
        "messages": [SYSTEM, ASKED, calling, turn("tool", {"rain": True}), GOOD],
    }
    halves = [{"type": "text", "text": "Hi"}, {"type": "text", "value": "?"}]
    calling = turn("assistant", [{"type": "tool_call", "value": called}])
    parts = {"tools": tools, "messages": [SYSTEM, turn("user", halves), calling, turn("tool", '{"rain": true}'), GOOD]}
    [document] = set(documents(files, "a.jsonl", lines(sharegpt, openai, parts), messages="messages"))
    turns = [SYSTEM, ASKED, turn("assistant", "", tool_calls=[CALL]), turn("tool", '{"rain": true}'), GOOD]
    assert json.dumps(conversation_in(document)) == json.dumps({"messages": turns, "tools": tools})  # in order too
    assert readable(document).splitlines()[1:3] == ["user: Hi?", "assistant calls weather: town Köln days 2"]


@pytest.mark.parametrize(
    "answer",
    [
        turn("assistant", "Hi!", reasoning_content="Hm."),
        turn("Assistant", "Hi!", thinking="Hm.", tool_calls=None, name=None),
        turn("model", [{"type": "reasoning", "value": "Hm."}, {"type": "text", "value": "Hi!"}]),
    ],
)
def test_reasoning(files, answer):
    assert one(files, {"m": [ASKED, answer]}, messages="m") == {
        "messages": [ASKED, GOOD | {"reasoning_content": "Hm."}]
    }


def test_templates_say_all_that_is_read(files):
    record = {"instruction": "Go.", "input": "", "output": "Hi!", "system": "Be kind.", "history": [["Hi?", "No"]]}
    assert one(files, record, messages=ALPACA) == {"messages": [turn("user", "Go.\n"), GOOD]}
    given = {"assistant": "{output}", "history": "history", "user": "{instruction}", "system": "{system}"}
    assert one(files, record, messages=given) == {"messages": [SYSTEM, ASKED, BAD, turn("user", "Go."), GOOD]}
    assert len(one(files, record | {"system": None, "history": []}, messages=given)["messages"]) == 2
    assert one(files, record, messages=ALPACA | {"system": "Be kind."})["messages"][0] == SYSTEM


def test_the_fields_of_system_and_tools_can_be_named_or_ignored(files):
    record = {"m": [ASKED, GOOD], "system": "v2", "persona": "Be kind.", "tools": "hammer", "functions": [WEATHER]}
    assert one(files, record, messages="m", system=False, tools=False) == {"messages": [ASKED, GOOD]}
    found = one(files, record, messages="m", system="persona", tools="functions")
    assert (found["messages"][0], found["tools"][0]["function"]) == (SYSTEM, WEATHER)


@pytest.mark.parametrize(
    "prompt, chosen, rejected",
    [
        ("Hi?", "Hi!", "No"),
        ([{"from": "human", "value": "Hi?"}], {"from": "gpt", "value": "Hi!"}, {"from": "gpt", "value": "No"}),
        ([ASKED], [GOOD], [BAD]),
        ("Hi?", [ASKED, GOOD], [ASKED, BAD]),
        ([ASKED, GOOD], [ASKED, GOOD], [ASKED, BAD]),
        ([ASKED, GOOD], GOOD, BAD),
        (None, [ASKED, GOOD], [ASKED, BAD]),
    ],
)
def test_shapes_of_a_pair(files, prompt, chosen, rejected):
    record, settings = {"p": prompt, "chosen": chosen, "rejected": rejected}, {"messages": "p"} if prompt else {}
    expected = {"messages": [ASKED], "chosen": [GOOD], "rejected": [BAD]}
    assert one(files, record, **settings, **PAIRS) == expected
    assert list(map(conversation_in, documents(files, "a.csv", as_csv([record]), **settings, **PAIRS))) == [expected]


def test_whole_conversations_share_all_turns_before_their_answers(files):
    start = [ASKED, GOOD, turn("user", "More?")]
    record = {"p": [SYSTEM], "chosen": [*start, GOOD], "rejected": [*start, BAD]}
    assert one(files, record, messages="p", **PAIRS)["messages"] == [SYSTEM, *start]
    record = {"p": start, "chosen": [start[-1], GOOD], "rejected": [start[-1], BAD]}
    assert one(files, record, messages="p", **PAIRS)["messages"] == start
    record = {"p": start[1:], "chosen": [*start[1:], GOOD], "rejected": [*start[1:], BAD]}  # the assistant greets first
    assert one(files, record, messages="p", **PAIRS) == {"messages": start[1:], "chosen": [GOOD], "rejected": [BAD]}


def test_columns_of_json_and_of_nulls(files):
    def read(columns, **settings):
        pq.write_table(pa.table(columns), sink := io.BytesIO())
        return list(map(conversation_in, documents(files, "a.parquet", sink.getvalue(), **settings)))

    def listed(values):
        return pa.ListArray.from_arrays([0, len(values)], values)

    calling = turn(
        "assistant", "", tool_calls=[{"type": "function", "function": {"name": "f", "arguments": {"a": None}}}]
    )
    whole = listed(pa.array(list(map(json.dumps, [ASKED, calling])), pa.json_()))
    assert read({"m": whole, " System": ["Be kind."]}, messages="m") == [{"messages": [SYSTEM, ASKED, calling]}]
    contents = pa.array(['"Hi?"', "12", '[{"type": "text", "text": "Hi!"}]'], pa.json_())
    turns = pa.StructArray.from_arrays([pa.array(["user", "tool", "assistant"]), contents], ["role", "content"])
    assert read({"m": listed(turns)}, messages="m") == [{"messages": [ASKED, turn("tool", "12"), GOOD]}]
    made = read({"q": [{"a": "Hi?", "b": None}], "o": ["Hi!"]}, messages={"user": "{q.a}{q.b}", "assistant": "{o}"})
    assert made == [{"messages": [ASKED, GOOD]}]


@pytest.mark.parametrize(
    "record, said",
    [
        ({"m": [turn("user", [{"type": "image_url", "image_url": {}}])]}, "a part of type 'image_url'"),
        ({"m": [turn("user", "See", images=["a.png"])]}, "has `images`"),
        ({"m": [{"from": "Ann", "value": "Hi?"}]}, "is from 'Ann'"),
        ({"m": ["Hi?", "Hi!"]}, "should have `role` and `content`"),
        ({"m": [{"role": "user", "text": "Hi?"}]}, "should have `content` or `value`"),
        ({"m": [turn("user", 3)]}, "should hold text"),
        ({"m": "Hi?"}, "should hold a list of turns"),
        ({"m": [ASKED, GOOD | {"weight": 0}]}, "`weight: 0`"),
        ({"m": [{"from": "function_call", "value": "weather("}]}, "should be JSON"),
        ({"m": [{"from": "function_call", "value": '{"name": "f", "arguments": [1]}'}]}, "should be a JSON object"),
        ({"m": [{"from": "function_call", "value": f'{{"name": "f", "args": {{"n": {2**70}}}}}'}]}, "cannot be stored"),
        ({"m": [turn("user", "\ud800")]}, "half of a surrogate pair"),
        ({"m": [ASKED], "tools": [3]}, "should be JSON objects"),
        ({"turns": [ASKED]}, "set `messages: turns`"),
        ({"m": [ASKED], "chosen": "Hi!", "rejected": None}, "`rejected` should start and end"),
        ({"m": [], "chosen": "Hi!", "rejected": "No"}, "needs a prompt"),
        ({"m": [], "chosen": [ASKED, GOOD], "rejected": [turn("user", "Ho?"), BAD]}, "it has user, assistant"),
        (
            {"m": [turn("user", "A"), BAD, turn("user", "B")], "chosen": [ASKED, GOOD], "rejected": [ASKED, BAD]},
            "another",
        ),
    ],
)
def test_what_cannot_be_represented_is_a_bad_record(files, record, said):
    data, settings = "\n" + lines(record), {"messages": "m", **(PAIRS if "chosen" in record else {})}
    message = files.refusal("a.jsonl", data, **settings)
    assert message.startswith("a.jsonl, line 2: ")
    assert said in message
    read = files.read("a.jsonl", data, **settings, on_error="skip")
    assert (read.texts, [where for _, where in read.skipped]) == ([], ["line 2"])


def test_a_record_that_says_nothing_is_empty(files):
    data = lines({"m": None}, {"m": []}, {"m": [SYSTEM, turn("user", " ")]}, None)
    assert files.texts("a.jsonl", data, messages="m") == [""] * 4
    assert "holds no conversations" in files.refusal("README.md", "Chats", messages="m")


@pytest.mark.parametrize(
    "record, advice",
    [
        ({"id": 1, "conversations": [{"from": "human", "value": "Hi?"}]}, "`messages: conversations`"),
        ({"instruction": "", "output": ""}, '`messages: {user: "{instruction}", assistant: "{output}"}`'),
        ({"prompt": "", "chosen": "", "rejected": ""}, "`messages: prompt, chosen: chosen, rejected: rejected`"),
    ],
)
def test_conversations_without_the_setting_get_it_suggested(files, record, advice):
    assert advice in files.refusal("a.jsonl", lines(record))
    assert advice in files.refusal("a.parquet", as_parquet([record]))
    assert advice in files.refusal("a.csv", as_csv([record]))


def random_record(draw):
    def text():
        return "x" + "".join(draw.choices('ab é"\\\n{}[],中😀', k=draw.randrange(12)))

    def answer():
        arguments = {name: text() for name in "uvw" if draw.random() < 0.5 or name == "w"}
        extras = {"tool_calls": [{"type": "function", "function": {"name": "f", "arguments": arguments}}]}
        extras = {"reasoning_content": text()} | extras
        return turn("assistant", text(), **{key: value for key, value in extras.items() if draw.random() < 0.4})

    turns = [said for _ in range(draw.randint(1, 3)) for said in (turn("user", text()), answer())]
    return {"messages": turns, "tools": [{"type": "function", "function": {"name": "f", draw.choice("de"): text()}}]}


def test_every_format_gives_back_what_was_written(files):
    draw = random.Random(0)
    records = [random_record(draw) for _ in range(200)]
    table, stream = pa.Table.from_pylist(records), io.BytesIO()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    stored = {"jsonl": lines(*records), "json": json.dumps(records, indent=1), "csv": as_csv(records)}
    for suffix, data in (stored | {"parquet": as_parquet(records), "arrow": stream.getvalue()}).items():
        assert list(map(conversation_in, documents(files, f"a.{suffix}", data, messages="messages"))) == records
    for record in records:
        assert all(message["content"] in plain_text(record) for message in record["messages"])


@pytest.mark.parametrize(
    "name, settings, count, calls, with_tools",
    [
        ("alpaca_en_demo.json", {"messages": ALPACA}, 999, 0, 0),
        ("dpo_en_demo.json", {"messages": "conversations", **PAIRS}, 300, 0, 0),
        ("glaive_toolcall_en_demo.json", {"messages": "conversations"}, 300, 211, 191),
        ("messages_en_demo.json", {"messages": "messages"}, 200, 0, 0),
        ("reason_tool_use_demo_50.jsonl", {"messages": "messages"}, 50, 68, 48),
    ],
)
def test_real_files(files, shared_data, name, settings, count, calls, with_tools):
    found = list(map(conversation_in, documents(files, name, (shared_data / "chat" / name).read_bytes(), **settings)))
    turns = [message for conversation in found for message in turns_of(conversation)]
    assert (len(found), sum("tools" in conversation for conversation in found)) == (count, with_tools)
    assert sum(len(message.get("tool_calls", ())) for message in turns) == calls
    assert {message["role"] for message in turns} <= {"system", "user", "assistant", "tool"}


@pytest.mark.parametrize(
    "settings, said",
    [
        ({"messages": "m", "chosen": "c"}, "needs `rejected`"),
        ({"messages": "m", "template": "{a}"}, "is for plain text"),
        ({"messages": "{messages}"}, "a template for each role"),
        ({"messages": {"user": "{q}"}}, "template for `assistant` too"),
        ({"messages": {"user": "question", "assistant": "{a}"}}, "should name a field in braces"),
        ({"messages": ALPACA | {"system": "system"}}, "this very word"),
        ({"messages": ALPACA, **PAIRS}, "no place beside `chosen`"),
        ({"tools": "tools"}, "goes with `messages`"),
    ],
)
def test_settings_that_do_not_go_together(settings, said):
    with pytest.raises(ValidationError, match=said):
        TypeAdapter(Reading).validate_python(settings)


def test_only_a_source_holds_conversations():
    source = TypeAdapter(Source).validate_python({"path": "a", "messages": "m", **PAIRS})
    assert (source.has_conversations, source.has_pairs, source.clean.steps("en")) == (True, True, [])
    with pytest.raises(ValidationError, match="is for sources"):
        TypeAdapter(Task).validate_python({"type": "perplexity", "path": "a", "messages": "m"})
