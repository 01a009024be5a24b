"""From a file of conversations to a dataset, through the planner and the jobs."""

import json
import os

import pytest
import template_kit as kit
from project import END, prose, small_tokenizer_json
from template_kit import chat, with_markers

import tokenonce
from tokenonce.config.errors import UserError

STRICT = "{{ raise_exception('No robots.') if messages[0].role == 'robot' }}" + kit.PLAIN
ROBOT = [{"role": "robot", "content": "Beep."}, *chat("q", "a")]


def set_up(project, template=kit.PLAIN, more=(), count=20, **source):
    chats = [chat(f"Question {n}?", f"Answer {n}.", "More?", "No.") for n in range(count)]
    project.write("chat.jsonl", "".join(json.dumps({"messages": one}) + "\n" for one in [*chats, *more]))
    project.write_jsonl("text.jsonl", prose(10))
    project.write("tokenizer/tokenizer.json", json.dumps(with_markers(json.loads(small_tokenizer_json()))))
    project.write("chat.jinja", template)
    config = {
        "shard_size": "1kB",
        "sources": {"chat": {"path": "chat.jsonl", "messages": "messages", **source}, "text": {"path": "text.jsonl"}},
        "tokenizers": {"small": {"path": "tokenizer", "eos_token": END, "chat_template": "chat.jinja"}},
        "datasets": {"main": {"sources": ["chat", "text"], "tokenizer": "small", "validation": 0.2}},
    }
    project.configure(config)
    return config


def opened(project):
    return tokenonce.open_dataset(project.folder / "results/datasets/main")


def test_a_dataset_gives_each_example_with_its_mask_and_says_what_is_trained(project):
    set_up(project, kit.LAST_DIFFERS)
    project.settle()
    dataset, manifest = opened(project), project.result("datasets/main/manifest.json")
    documents, masks = list(dataset.documents()), list(dataset.masks())
    assert len(dataset) == len(documents) == 2 * 20 + 10
    assert [dataset[n].tolist() for n in range(len(dataset))] == [ids.tolist() for ids in documents]
    assert list(map(len, masks)) == list(map(len, documents)) and sum(mask.all() for mask in masks) == 10
    for split in ("train", "validation"):
        of_split = list(dataset.masks(split))
        assert [manifest[split][fact] for fact in ("examples", "trained")] == [len(of_split), sum(map(sum, of_split))]
    assert (
        f"{manifest['train']['trained']:,} of them trained"
        in project.tokenonce("inspect", "main", *project.config_arguments).output
    )
    second = [n for n, mask in enumerate(masks) if not mask.all()][1]
    shown = project.tokenonce("inspect", "results/datasets/main", "--document", second).output
    assert "chat.jsonl, line 1\n" in shown
    assert shown.endswith(f"        │ More?⟦<|e|>⟧↵\n        │ ⟦<|s|>⟧assistant↵\ntrained │ No.⟦{END}⟧\n")
    trained = next(source["train"]["trained"] for source in manifest["sources"] if "chat" in source)
    assert f"tokens, {trained:,}\n" in (project.folder / "results/report.html").read_text()


def test_another_template_makes_only_the_conversations_shards_again(project):
    config = set_up(project)
    project.settle()
    before, shards = project.made("shard"), project.result("datasets/main/manifest.json")["shards"]
    old = opened(project).shards
    project.write("chat.jinja", kit.PLAIN.replace("<|e|>", "<|t|>").replace("<|s|>", "<|s|>>"))
    project.settle()
    assert len(project.made("shard").items() - before.items()) == sum(shard["source"] == "chat" for shard in shards)
    tokenizer = project.plan().store.record(
        "tokenizer", project.result("datasets/main/manifest.json")["tokenizer"]["key"]
    )
    assert (
        "<|t|>"
        in json.loads((project.folder / "store" / tokenizer["files"]["tokenizer_config.json"]["path"]).read_text())[
            "chat_template"
        ]
    )
    for path in (project.folder / "store").rglob("*"):
        os.utime(path, (0, 0))  # `gc` spares what is new
    masks = [project.folder / "store" / one["files"]["mask"]["path"] for one in old if "chat" in one]
    project.tokenonce("gc", "--delete", *project.config_arguments)
    assert not all(path.exists() for path in masks)
    assert not project.settle()
    config["tokenizers"]["small"]["complete_turns"] = True
    project.configure(config)
    assert set(project.settle()) <= {"pretokenize", "publish"} and project.ran["pretokenize"]


def test_verify_finds_a_damaged_mask(project):
    set_up(project)
    project.settle()
    file = next(shard["files"]["mask"] for shard in opened(project).shards if "chat" in shard)
    path = project.folder / "store" / file["path"]
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    assert "source 'chat'" in project.tokenonce("verify", *project.config_arguments, ok=False).output


def test_a_trained_tokenizer_can_have_a_template(project):
    config = set_up(project, kit.IN_BRACKETS)
    config["tokenizers"]["small"] = {"train": {"sources": ["chat"], "vocab_size": 300}, "chat_template": "chat.jinja"}
    project.configure(config)
    project.settle()
    assert {tuple(shard["chat"]["stops"]) for shard in opened(project).shards if "chat" in shard} == {(0,)}


@pytest.mark.parametrize(("path", "said"), [(None, "Set `tokenizers.small.chat_template`"), ("nope", "no file .*nope")])
def test_a_lack_of_a_template_is_refused_before_anything_is_tokenized(project, path, said):
    config = set_up(project)
    config["tokenizers"]["small"]["chat_template"] = path
    project.configure(config)
    with pytest.raises(UserError, match=said):
        project.settle()
    assert not project.made("shard")


def test_a_refused_conversation_stops_the_work_or_is_counted_and_left_out(project):
    set_up(project, STRICT, [ROBOT])
    with pytest.raises(UserError, match=r"chat.jsonl, line 21: 'No robots.'.*`on_error: skip`"):
        project.settle()
    set_up(project, STRICT, [ROBOT], on_error="skip")
    project.settle()
    source = next(one for one in project.result("datasets/main/manifest.json")["sources"] if "chat" in one)
    assert (source["read"], source["documents"], source["dropped"]) == (21, 20, {"refused": 1})
    assert len(opened(project)) == 30 and any("left out" in notice for notice in project.notices)
    assert "line 21" in project.tokenonce("inspect", "results/datasets/main", "--dropped", "refused").output


def test_a_source_of_which_all_is_refused_is_an_error_even_with_skip(project):
    set_up(project, STRICT, [ROBOT], count=0, on_error="skip")
    with pytest.raises(UserError, match="refuses every conversation"):
        project.settle()


def test_dropped_text_and_a_missing_prompt_are_warned_of(project):
    set_up(project, kit.OPENS_A_THOUGHT.replace("{% else %}", "{% elif m.role == 'user' %}"), [ROBOT])
    project.settle()
    said = "\n".join(project.notices)
    assert "leaves out the text of role 'robot' in 1 of" in said and "41 of its turns without the prompt" in said


def test_a_single_conversation_is_not_divided(project):
    set_up(project, count=1)
    project.settle()
    source = next(one for one in opened(project).sources if "examples" in one["train"])
    assert (source["divide_at"], source["train"]["examples"], source["validation"]["tokens"]) == (None, 1, 0)
