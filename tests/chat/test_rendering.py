"""What a template is given, and what it cannot do."""

import resource

import pytest
import template_kit as kit
from template_kit import Chatty, Oracle, chat

from tokenonce.config.errors import UserError
from tokenonce.data.chat import sandbox

ONE = chat("q", "a")
TOOLS = [{"type": "function", "function": {"name": "look", "description": "<é>"}}]
CALL = {"type": "function", "function": {"name": "look", "arguments": {"for": "é"}}}
CALLING = [*chat("q"), {"role": "assistant", "content": "", "tool_calls": [CALL]}, {"role": "tool", "content": "found"}]


def test_it_has_the_filters_globals_tags_and_variables_of_transformers(store):
    template = """
        {%- for tool in tools %}
            {{ tool | tojson(indent=2, sort_keys=true) }}{{ tool.items() | list | length }}{% break %}
        {% endfor %}
        {{ strftime_now("%d %b %Y") }} {{ bos_token }} {{ pad_token is defined }} {{ documents is none }}
        {% set kept = namespace(n=1) %}{% set local = 1 %}
        {% generation %}{% set kept.n = 2 %}{% set local = 2 %}{{ dict(a=local) }}{% endgeneration %}
        {{ kept.n }}{{ local }}
    """
    chatty = Chatty(store, template + kit.PLAIN, bos_token="<|u|>")
    [[(ids, _)]] = chatty.examples({"messages": ONE, "tools": [*TOOLS, {"items": 1}]})
    assert "26 Jul 2024" in chatty.encoder.decode(ids)
    assert ids == Oracle(store.folder(chatty.record), []).text(ONE, [*TOOLS, {"items": 1}], tokenize=True)["input_ids"]


def test_of_named_templates_that_for_tools_is_taken_when_there_are_any(store):
    chatty = Chatty(store, [{"name": name, "template": name + kit.PLAIN} for name in ("rag", "tool_use", "default")])
    shown = [chatty.shown({"messages": ONE} | more)[0].partition("<")[0] for more in ({}, {"tools": TOOLS})]
    assert shown == ["default", "tool_use"]


def writing(expression):
    return kit.PLAIN.replace("{{ m.content }}", expression)


@pytest.mark.parametrize("name", ["reasoning_content", "thinking", "reasoning"])
def test_reasoning_comes_under_the_name_that_it_reads(store, name):
    messages = [ONE[0], ONE[1] | {"reasoning_content": "hm, "}]
    assert "«hm, a<|e|>»" in Chatty(store, writing(f"{{{{ m.{name} }}}}{{{{ m.content }}}}")).shown(messages)[0]


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments.for }}{% endfor %}", "looké"),
        ("{% for c in m.tool_calls %}{{ c.function.name + c.function.arguments }}{% endfor %}", 'look{"for": "é"}'),
        ("{{ m.tool_calls[0].function.name if m.content is none }}", "look"),
        ("{{ m.function_calls }}", 'look(for="é")'),
    ],
)
def test_tool_calls_and_their_results_come_in_the_form_that_it_reads(store, expression, wanted):
    chatty = Chatty(store, writing(expression + "{{ m.content or '' if m.role in ('user', 'assistant', 'ipython') }}"))
    assert chatty.shown(CALLING)[0].endswith(f"«{wanted}<|e|>»\n<|s|>ipython\nfound<|e|>\n")
    assert chatty.facts["dropped"] == {}


def test_text_that_it_leaves_out_is_counted(store):
    chatty = Chatty(store, writing("{{ m.content | trim | tojson if m.role in ('user', 'assistant') }}"))
    thought = [ONE[0], ONE[1] | {"reasoning_content": "hm"}]
    chatty.examples({"messages": CALLING, "tools": TOOLS}, CALLING, thought, chat(' "q"\n\tr ', "a"))
    assert chatty.facts["dropped"] == {"tools": 1, "tool calls": 2, "role 'tool'": 2, "reasoning": 1}


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("raise_exception('No, thanks.')", "No, thanks."),
        ("bos_token + 'a'", "set the tokenizer's `bos_token`"),
        ("m.__class__.__name__", "unsafe"),
        ("messages.append(m)", "unsafe"),
        ("range(10**6) | list", "Range too big"),
    ],
)
def test_a_conversation_that_it_fails_on_is_refused_with_the_cause(store, expression, cause):
    chatty = Chatty(store, writing(f"{{{{ {expression} if m.content == 'bad' else m.content }}}}"))
    assert list(map(len, chatty.examples(ONE, chat("bad", "a"), ONE))) == [1, 0, 1]
    assert chatty.facts["refusal"]["position"] == 1 and cause in chatty.facts["refusal"]["cause"]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "seconds"),
        ("{{ 10 ** (10 ** 9) }}", "seconds"),
        ("{{ 'a' * 10 ** 11 }}", "GB"),
        ("{{ messages[0].content.center(10 ** 11) }}", "GB"),
        ("{% for m in messages %}", "not valid Jinja: line 1"),
        ("{{ " + "(" * 999 + "1" + ")" * 999 + " }}", "nested too deeply"),
    ],
    ids=range(6),
)
def test_a_runaway_template_is_stopped(store, monkeypatch, template, cause):
    monkeypatch.setattr(sandbox, "MOST_SECONDS", 0.4)
    limit = resource.getrlimit(resource.RLIMIT_AS)
    with pytest.raises(UserError, match=cause):
        Chatty(store, template).examples(ONE)
    assert resource.getrlimit(resource.RLIMIT_AS) == limit
