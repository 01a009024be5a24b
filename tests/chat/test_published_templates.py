"""Thirteen templates as they ship, on real chats and real tokenizers. ALL_CHATS=1 tries every pairing on far more."""

import json
import os
import re
from functools import cache
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from template_kit import Chatty, Oracle, chat, with_markers

from tokenonce.data.tokenizers.from_sentencepiece import SentencePieceFile

# By template: what stops a turn, in order of preference, and its start and end tokens.
TEMPLATES = {
    "deepseek_r1_distill": (["<｜end▁of▁sentence｜>"], "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"),
    "gemma3": (["<end_of_turn>"], "<bos>", "<eos>"),
    "glm4moe": ([], "<sop>", "<|endoftext|>"),
    "gptoss": (["<|return|>", "<|call|>"], "<|startoftext|>", "<|return|>"),
    "llama3": (["<|eot_id|>"], "<|begin_of_text|>", "<|end_of_text|>"),
    "llama3_2": (["<|eot_id|>"], "<|begin_of_text|>", "<|eot_id|>"),
    "mistral": (["</s>"], "<s>", "</s>"),
    "olmo3_instruct": (["<|endoftext|>"], "<|endoftext|>", "<|endoftext|>"),
    "olmo3_think": (["<|endoftext|>"], "<|endoftext|>", "<|endoftext|>"),
    "phi3": (["<|end|>"], "<s>", "<|endoftext|>"),
    "qwen2_5": (["<|im_end|>"], "<|endoftext|>", "<|im_end|>"),
    "qwen3": (["<|im_end|>"], "<|endoftext|>", "<|im_end|>"),
    "smollm2": (["<|im_end|>"], "<|im_start|>", "<|im_end|>"),
}
OPENED = {"deepseek_r1_distill": "<think>\n", "olmo3_think": "<think>"}
WITH_TOOLS = {"glm4moe", "gptoss", "llama3_2", "olmo3_instruct", "qwen2_5", "qwen3"}
WITH_REASONING = {"glm4moe", "gptoss", "qwen3"}
MARKER = re.compile(r"<[|｜][\w▁]+[|｜]>|<\w+_of_turn>|\[gMASK\]")
EVERY = bool(os.environ.get("ALL_CHATS"))
KINDS = [(base, kind) for base in ("smollm2", "llama2", "mistral") for kind in ("special", "ordinary", "stripping")]
PAIRINGS = [
    (name, *kind)
    for number, name in enumerate(TEMPLATES)
    for kind in (KINDS if EVERY else [KINDS[number * 4 % len(KINDS)]])
]
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Köln", "days": 2}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Look it up.", "parameters": {}}}]
CALLING = [
    *chat("Rain?"),
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": '{"rain": true}'},
    *chat("", "Yes.", "Thanks!", "Welcome.")[1:],
]
THINKING = [
    m | {"reasoning_content": "Let me see."} if n % 2 else m for n, m in enumerate(chat("A?", "B.", "C?", "D."))
]


@cache
def base_definition(base, shared_data):
    if base == "llama2":
        return json.loads((shared_data / "tokenizers/llama2_tokenizer.json").read_text())
    if base == "mistral":
        return SentencePieceFile("a.model", (shared_data / "tokenizers/mistral_v1.model").read_bytes()).as_numbered()
    try:
        return json.loads(Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")).read_text())
    except Exception as error:
        pytest.skip(f"cannot fetch SmolLM2 from the Hub: {type(error).__name__}")


def published(store, shared_data, name, definition, **options):
    template, (_, bos, eos) = (shared_data / f"chat/templates/{name}.jinja").read_text(), TEMPLATES[name]
    definition = with_markers(definition, sorted(set(MARKER.findall(template)) - {bos, eos}), **options)
    return Chatty(store, template, with_markers(definition, [bos, eos]), bos_token=bos, eos_token=eos)


@pytest.mark.parametrize(("name", "base", "kind"), PAIRINGS)
def test_ids_and_masks_are_those_of_the_oracle(store, shared_data, name, base, kind):
    options = {"special": {}, "ordinary": {"special": False}, "stripping": {"rstrip": True}}[kind]
    chatty = published(store, shared_data, name, base_definition(base, shared_data), **options)
    next_stops = ("<|user|>", "<|observation|>") if name == "glm4moe" else None
    oracle = Oracle(store.folder(chatty.record), TEMPLATES[name][0], OPENED.get(name, ""), next_stops)
    real = json.loads((shared_data / "chat/messages_en_demo.json").read_text())
    conversations = [{"messages": one["messages"]} for one in real[:: 5 if EVERY else 40]]
    conversations += [{"messages": [{"role": "system", "content": "Be brief."}, *chat(" a\n", "\n b ", "c", "", "d")]}]
    conversations += [{"messages": CALLING, "tools": TOOLS}] * (name in WITH_TOOLS)
    conversations += [{"messages": THINKING}] * (name in WITH_REASONING)
    for conversation, found in zip(conversations, chatty.examples(*conversations), strict=True):
        assert found == oracle.examples(**conversation)
        if conversation["messages"][-1]["role"] == "assistant":
            assert found[-1][0] == oracle.text(**conversation, tokenize=True, return_dict=False)
    assert chatty.facts["dropped"] == {}
    assert chatty.facts["unstopped"] == chatty.facts["unended"]
    assert chatty._shards.encoder.engine == "gigatoken"


@pytest.mark.parametrize("name", OPENED)
def test_templates_without_the_usual_fields_get_reasoning_and_calls_all_the_same(store, shared_data, name):
    from tokenizer_kit import styled

    chatty = published(store, shared_data, name, styled("gpt2"))
    shown = chatty.shown(THINKING)[-1]
    assert re.search(rf"{OPENED[name]}«Let me see.\s*</think>\s*D.{re.escape(TEMPLATES[name][2])}»$", shown)
    assert re.search(r"«[^»]*weather[^»]*Köln.*\"rain\": true.*«Yes", "".join(chatty.shown(CALLING)), re.S)
    assert chatty.facts["dropped"] == {}
