"""A tiny model that is tuned on a toy task, as it is saved and as `tokenonce generate` chats with it."""

import io
import json
import sys

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from inprocess import TINY, Lab, small_run
from project import END, small_tokenizer_json
from tokenizers import Tokenizer

from tokenonce.data.chat.prompts import Prompts

TURN, STOP, OTHER_STOP = "<|turn|>", "<|stop|>", "<|done|>"
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role[0] }}:{{ m.content }}<|stop|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>a:{% endif %}"
)
OPPOSITES = {"up": "down", "hot": "cold", "day": "night", "in": "out"}


def turns(*texts, system=None):
    said = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]
    return [{"role": "system", "content": system}] * bool(system) + said


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The task: a word's opposite; the word itself if the system says so; and the last answer again."""
    lab = Lab(tmp_path_factory.mktemp("chat"), documents=12)
    tokenizer = Tokenizer.from_str(small_tokenizer_json())
    tokenizer.add_special_tokens([TURN, STOP, OTHER_STOP])
    lab.write("tokenizer/tokenizer.json", tokenizer.to_str())
    lab.write("tokenizer/tokenizer_config.json", json.dumps({"eos_token": END}))
    lab.write("chat.jinja", TEMPLATE)
    lab.write("other.jinja", TEMPLATE.replace(STOP, OTHER_STOP))
    chats = [turns(word, opposite, "again", opposite) for word, opposite in OPPOSITES.items()]
    chats += [turns(word, word, system="echo") for word in OPPOSITES]
    lab.write("chat.jsonl", "".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    lab.config["sources"]["chat"] = {"path": "chat.jsonl", "messages": "messages"}
    for name in ("chat", "other"):
        lab.config["tokenizers"][name] = {"path": "tokenizer", "chat_template": f"{name}.jinja"}
        lab.config["datasets"][name] = {"sources": ["chat"], "tokenizer": name, "validation": 0}
    base = small_run({"type": "llama", "config": TINY | {"max_position_embeddings": 64}}, steps=1)
    tuning = {"steps": 150, "learning_rate": 1e-2, "sequence_length": 64, "execution": {"log_every": 50}}
    lab.runs = {"base": base, "tuned": small_run({"run": "base"}, **tuning) | {"dataset": "chat"}}
    lab.make(**lab.runs)
    return lab


def generate(lab, *arguments, ok=True):
    return lab.tokenonce("generate", *arguments, ok=ok).output


def stops(lab, run):
    tokenizer = transformers.AutoTokenizer.from_pretrained(lab.model_folder(run))
    ids = transformers.GenerationConfig.from_pretrained(lab.model_folder(run)).eos_token_id
    return tokenizer.convert_ids_to_tokens(ids)


TUNED, BASE = "results/runs/tuned", "results/runs/base"


def test_it_answers_the_task_and_stops_by_itself(lab):
    assert {word: generate(lab, TUNED, word) for word in OPPOSITES} == {w: f"{o}\n" for w, o in OPPOSITES.items()}
    assert generate(lab, TUNED, "--system", "echo", "day") == "day\n"


def test_each_line_of_standard_input_is_a_turn_of_one_conversation(lab, monkeypatch):
    for word in ("hot", "day"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{word}\n\nagain\n".encode())))
        assert generate(lab, TUNED).splitlines() == [OPPOSITES[word]] * 2


@torch.no_grad()
def test_transformers_own_generate_stops_with_the_saved_template(lab):
    model = transformers.AutoModelForCausalLM.from_pretrained(lab.model_folder("tuned"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(lab.model_folder("tuned"))
    prompt = tokenizer.apply_chat_template(turns("day"), add_generation_prompt=True, return_tensors="pt")
    made = model.generate(**prompt, max_new_tokens=30)[0, prompt["input_ids"].shape[1] :]
    assert tokenizer.decode(made) == f"night{STOP}"


def test_heirs_and_averages_stop_where_their_ancestors_do(lab):
    adapted = small_run({"run": "tuned", "lora": {"rank": 2}}, steps=1) | {"dataset": "other"}
    mean = {"model": {"average": ["base", "adapted"]}, "dataset": "main"}
    lab.make(**lab.runs, adapted=adapted, mean=mean, plain=small_run({"run": "tuned"}, steps=1, seed=1))
    assert stops(lab, "base") == END
    assert stops(lab, "tuned") == stops(lab, "plain") == [END, STOP]
    assert stops(lab, "adapted") == stops(lab, "mean") == [END, STOP, OTHER_STOP]


def test_a_new_template_alone_reaches_the_model_which_chats_only_when_asked(lab):
    assert "has no chat template" in generate(lab, BASE, "up", "--chat", ok=False)
    continued = generate(lab, BASE, "--max-tokens", "3", "up")
    lab.config["tokenizers"]["small"]["chat_template"] = "base.jinja"
    for template in ("{{ raise_exception('not ' + strftime_now('%Y')) }}", TEMPLATE):
        lab.write("base.jinja", template)
        assert not {"train", "pretokenize"} & set(lab.make(**lab.runs))
        assert transformers.AutoTokenizer.from_pretrained(lab.model_folder("base")).chat_template == template
        said = generate(lab, BASE, "up", "--chat", "--max-tokens", "3", ok=template == TEMPLATE)
        assert ("the answer was cut off" if template == TEMPLATE else "refuses this conversation: not 2024") in said
    assert generate(lab, BASE, "--max-tokens", "3", "up") == continued


def test_plain_continues_the_prompt_and_mistakes_are_named(lab):
    assert generate(lab, TUNED, "--plain", "up").startswith("up")
    assert "the model takes 64" in generate(lab, TUNED, "up " * 70, ok=False)
    assert "give a PROMPT" in generate(lab, BASE, ok=False)
    assert "--system belongs to a chat" in generate(lab, TUNED, "up", "--plain", "--system", "echo", ok=False)


@pytest.fixture(scope="module")
def opened(lab):
    return Prompts(lab.model_folder("tuned")), transformers.AutoTokenizer.from_pretrained(lab.model_folder("tuned"))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from([STOP, TURN, END, "<|", "stop|>", " up", "é\n"]), max_size=5).map("".join))
def test_a_prompt_is_the_templates_text_and_a_control_token_in_a_turn_stays_text(opened, text):
    prompts, tokenizer = opened
    ids = prompts.ids(turns(text))
    assert tokenizer.decode(ids) == f"{TURN}u:{text}{STOP}{TURN}a:"
    assert [name for name in tokenizer.convert_ids_to_tokens(ids) if name in (TURN, STOP, END)] == [TURN, STOP, TURN]
    if not any(control in text for control in (TURN, STOP, END)):
        assert ids == tokenizer.apply_chat_template(turns(text), add_generation_prompt=True)["input_ids"]
