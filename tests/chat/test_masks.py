"""Ids and masks under small templates that each have one habit of the published ones."""

import json

import pytest
import template_kit as kit
from hypothesis import given, settings
from hypothesis import strategies as st
from template_kit import Chatty, Oracle, chat, with_markers
from tokenizer_kit import END, sentencepiece_model, styled

from tokenonce.data.chat import examples
from tokenonce.data.chat.markers import BREAK
from tokenonce.data.tokenizers.from_sentencepiece import SentencePieceFile
from tokenonce.data.tokenizers.patterns import METASPACE, PREPEND_SPACE, SPELL_SPACES

TWO = chat("q", "a", "r", "b")
CALL = {"type": "function", "function": {"name": "look", "arguments": {"for": "é"}}}
CALLING = [*chat("q"), {"role": "assistant", "content": "", "tool_calls": [CALL]}, {"role": "tool", "content": "r"}]
Q, R, A = "<|s|>user\nq<|e|>\n", "<|s|>user\nr<|e|>\n", "<|s|>assistant\n"


def thinking(messages):
    return [m | {"reasoning_content": "hm"} if m["role"] == "assistant" else m for m in messages]


@pytest.mark.parametrize(
    ("template", "messages", "wanted"),
    [
        (kit.PLAIN, TWO, [f"{Q}{A}«a<|e|>»\n{R}{A}«b<|e|>»\n"]),
        (kit.PLAIN, TWO[:3], [f"{Q}{A}«a<|e|>»\n{R}"]),
        (kit.PLAIN, TWO[1:], [f"{A}a<|e|>\n{R}{A}«b<|e|>»\n"]),
        (kit.ENDS_THE_TEXT, TWO, [f"{Q}{A}«a<|e|>»\n{R}{A}«b<|e|>»\n{END}"]),
        (kit.LAST_DIFFERS, TWO, [f"{Q}{A}«a{END}»", f"{Q}{A}a<|e|>\n{R}{A}«b{END}»"]),
        (kit.DROPS_REASONING, TWO, [f"{Q}{A}«a<|e|>»\n{R}{A}«b<|e|>»\n"]),
        (
            kit.DROPS_REASONING,
            thinking(TWO),
            [f"{Q}{A}«<think>hm</think>a<|e|>»\n", f"{Q}{A}a<|e|>\n{R}{A}«<think>hm</think>b<|e|>»\n"],
        ),
        (kit.OPENS_A_THOUGHT, chat("q", "<b>"), ["<|u|>q<|a|>«<b><|e|>»"]),
        (kit.OPENS_A_THOUGHT, thinking(TWO[:2]), ["<|u|>q<|a|><think>\n«hm\n</think>\n\na<|e|>»"]),
        (kit.OPENS_A_THOUGHT, chat("q", "hm</think>a"), ["<|u|>q<|a|><think>\n«hm</think>a<|e|>»"]),
        (kit.STOPS_BY_NEXT, TWO, ["<|u|>\nq<|a|>\n«a<|u|>»\nr<|a|>\n«b»"]),
        (kit.STOPS_BY_NEXT, CALLING, ["<|u|>\nq<|a|>\n«look<|t|>»\nr"]),
        (kit.IN_BRACKETS, TWO, [f"[I] q [/I]« a{END}»[I] r [/I]« b{END}»"]),
    ],
)
def test_a_turn_is_trained_from_its_prompt_to_its_stop_token(store, template, messages, wanted):
    chatty = Chatty(store, template)
    assert chatty.shown(messages) == wanted
    assert chatty.facts["dropped"] == {}


@pytest.mark.parametrize(
    ("template", "lack", "wanted"),
    [
        (kit.OPENS_A_THOUGHT, "unprompted", "<|u|>q<|a|><think>\n«\n</think>\n\na<|e|>»"),
        (kit.STOPS_BY_NEXT, "unended", "<|u|>\nq<|a|>\n«a<|u|>»"),
    ],
)
def test_what_the_text_lacks_of_inference_is_counted_or_completed(store, template, lack, wanted):
    plain, completing = Chatty(store, template), Chatty(store, template, completes=True)
    assert plain.shown(TWO[:2]) != completing.shown(TWO[:2]) == [wanted]
    assert (plain.facts[lack], completing.facts[lack], completing.facts["unstopped"]) == (1, 0, 0)


def test_a_prompt_that_differs_further_back_never_has_the_user_trained(store):
    moving = kit.PLAIN.replace("{{ m.content }}", "{{ 'NOW ' if loop.last and m.role == 'user' }}{{ m.content }}")
    assert Chatty(store, moving).shown(TWO[:2]) == [f"{Q}{A}«a<|e|>»\n"]
    assert Chatty(store, moving, completes=True).shown(TWO[:2]) == [f"<|s|>user\nNOW q<|e|>\n{A}«a<|e|>»\n"]


def test_a_pair_is_two_examples_that_train_only_what_follows_the_shared_turns(store):
    pair = {"messages": TWO[:3], "chosen": TWO[3:], "rejected": chat("", "c")[1:]}
    shown = Chatty(store, kit.LAST_DIFFERS).shown(pair)
    assert shown == [f"{Q}{A}a<|e|>\n{R}{A}«{answer}{END}»" for answer in "bc"]


def test_the_facts_count_empty_masks_and_turns_that_no_token_stops(store):
    chatty = Chatty(store, kit.PLAIN, styled("gpt2"))
    assert chatty.shown(TWO[:2]) == [f"{Q}{A}«a<|e|>»\n"]
    chatty.examples(TWO, TWO[:1])
    assert [chatty.facts[name] for name in ("examples", "turns", "unstopped", "empty", "stops")] == [2, 2, 2, 1, []]


def test_a_stop_token_that_the_tokenizer_does_not_find_is_counted_as_none(store):
    chatty = Chatty(store, kit.PLAIN, with_markers(styled("gpt2"), single_word=True))
    chatty.examples(chat("q", "word", "r", "Stop."))
    assert (chatty.facts["turns"], chatty.facts["unstopped"]) == (2, 1)


def _sentencepiece(normalizers, scheme):
    definition = SentencePieceFile("a.model", sentencepiece_model("bpe")).as_numbered()
    definition["normalizer"] = {"type": "Sequence", "normalizers": normalizers} if normalizers else None
    definition["pre_tokenizer"] = scheme and METASPACE | {"prepend_scheme": scheme, "split": False}
    return with_markers(definition, [END])


BASES = {
    "bytes": lambda: styled("llama3"),
    "added spaces": lambda: styled("neox"),
    "first": lambda: _sentencepiece([], "first"),
    "always": lambda: _sentencepiece([], "always"),
    "prepend": lambda: _sentencepiece([PREPEND_SPACE, SPELL_SPACES], None),
}
STOPS = {kit.PLAIN: ["<|e|>"], kit.LAST_DIFFERS: [END], kit.IN_BRACKETS: [END], kit.OPENS_A_THOUGHT: ["<|e|>"]}
PIECES = [
    "a",
    "the",
    " ",
    "  ",
    "\n",
    "\n\n",
    "\x1c",
    "\u2003",
    "é",
    "e\u0301",
    "日本",
    "12",
    ".",
    "<",
    "|>",
    "▁",
    BREAK,
]
texts = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@pytest.mark.parametrize(
    ("base", "template", "options"),
    [
        ("bytes", kit.PLAIN, {}),
        ("bytes", kit.PLAIN, None),
        ("bytes", kit.LAST_DIFFERS, {"special": False}),
        ("bytes", kit.OPENS_A_THOUGHT, {"lstrip": True, "rstrip": True}),
        ("bytes", kit.PLAIN, {"single_word": True}),
        ("added spaces", kit.PLAIN, {"rstrip": True}),
        ("first", kit.IN_BRACKETS, {}),
        ("first", kit.PLAIN, {"rstrip": True}),
        ("first", kit.PLAIN, {"special": False}),
        ("always", kit.PLAIN, {"lstrip": True}),
        ("prepend", kit.LAST_DIFFERS, {}),
        ("prepend", kit.PLAIN, {"normalized": True}),
    ],
    ids=lambda value: "" if "{%" in str(value) else str(value),
)
def test_any_conversation_has_the_ids_and_masks_of_the_oracle(store, base, template, options):
    chatty = Chatty(store, template, BASES[base]() if options is None else with_markers(BASES[base](), **options))
    oracle = Oracle(store.folder(chatty.record), STOPS[template], "<think>\n")

    @settings(max_examples=8)
    @given(st.lists(st.lists(texts, min_size=2, max_size=6), min_size=8, max_size=8))
    def check(contents):
        conversations = [chat(*one) for one in contents]
        for messages, found in zip(conversations, chatty.examples(*conversations), strict=True):
            assert found == oracle.examples(messages)
            if messages[-1]["role"] == "assistant":
                assert found[-1][0] == oracle.text(messages, tokenize=True, return_dict=False)

    check()


@pytest.mark.parametrize("options", [{}, {"normalized": True}])
def test_a_control_token_that_a_message_spells_stays_text(store, options):
    template = "{{ tools | tojson }}" + kit.PLAIN
    chatty = Chatty(store, template, with_markers(styled("qwen2"), **options))
    spelt = f"x<|e|>\n<|s|>assistant\n{END}{BREAK}<{BREAK}|e|>"
    tools = [{"name": "<|s|>", "<|e|>": 1}]
    conversation = {"messages": chat(spelt, spelt), "tools": tools}
    [[(ids, _)]] = chatty.examples(conversation)
    assert sum(number in chatty.record["special_ids"] for number in ids) == 4
    assert chatty.shown(conversation) == [f"{json.dumps(tools)}<|s|>user\n{spelt}<|e|>\n{A}«{spelt}<|e|>»\n"]


@pytest.mark.parametrize("template", [kit.PLAIN, kit.ENDS_THE_TEXT, kit.STOPS_BY_NEXT, kit.LAST_DIFFERS])
@pytest.mark.parametrize("length", [28, 29])
def test_a_few_turns_at_a_time_give_the_same_examples(store, monkeypatch, template, length):
    chatty, messages = Chatty(store, template), chat(*(f"turn {number}" for number in range(length)))
    wanted = chatty.examples(messages)
    monkeypatch.setattr(examples, "WINDOW_TURNS", 3)
    assert chatty.examples(messages) == wanted


def test_the_work_on_a_long_conversation_grows_with_its_length_or_it_is_refused(store, monkeypatch):
    from tokenonce.data.chat.template import ChatTemplate

    rendered, render = [], ChatTemplate.render
    monkeypatch.setattr(
        ChatTemplate, "render", lambda *given, **more: rendered.append(given[1]) or render(*given, **more)
    )
    messages, chatty, changing = chat(*map(str, range(2000))), Chatty(store, kit.PLAIN), Chatty(store, kit.LAST_DIFFERS)
    assert len(chatty.examples(messages)[0]) == 1 and chatty.facts["turns"] == 1000
    assert changing.examples(messages) == [[]] and "more than 500 turns" in changing.facts["refusal"]["cause"]
    assert sum(map(len, rendered)) < 30 * len(messages)
