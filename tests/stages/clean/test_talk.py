"""Conversations on their way to a cleaned piece, and under everything else that reads a piece's text."""

import json

import numpy as np
from cleaning_kit import PROSE, configure, random_texts, with_changes
from scores_kit import stored_scores
from tuning_kit import Tuning

from tokenonce.config.dedup import Dedup
from tokenonce.data.chat.conversation import as_document, conversation_in
from tokenonce.data.pieces import read_piece, write_piece
from tokenonce.plan.data.sources import corpus
from tokenonce.stages.sign import signatures
from tokenonce.stages.train_tokenizer import sample
from tokenonce.store import Store


def chat(question, answer, system=None, **more):
    turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer, **more}]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + turns}


def calling(**arguments):
    return [{"type": "function", "function": {"name": "send", "arguments": arguments}}]


def cleaned(project, chats, **settings):
    project.write("talk/a.jsonl", "\n".join(map(json.dumps, chats)))
    configure(project, {"talk": {"messages": "messages", **settings}})
    found, store = project.answer(lambda plan: corpus(plan, "talk")), Store(project.folder / "store")
    documents = [document for piece in found.pieces() for batch in read_piece(store, piece.text) for document in batch]
    return [conversation_in(document) for document in documents if document], found.funnel()["dropped"]


def test_nothing_changes_a_message_unasked(project):
    rough = chat("cafe\u0301\r\n?", "\x1b[1mYes\x1b[0m ", reasoning_content="\ufeffHm")
    assert cleaned(project, [rough, {"messages": []}]) == ([rough], {"empty": 1})
    assert cleaned(project, [rough], clean={"mask": True})[0] == [rough]
    mended = chat("café\n?", "Yes ", reasoning_content="Hm")
    assert cleaned(project, [rough, chat("\x01", "\x02")], clean="minimal") == ([mended], {"unicode: nothing left": 1})


def test_repairs_reach_the_arguments_of_calls(project):
    def mailing(address, word):
        return chat(f"Tell {address}", "", tool_calls=calling(to=[address], text=word, copies=2))

    clean = {"mask": True, "mojibake": True}
    assert cleaned(project, [mailing("ann@mail.org", "cafÃ©")], clean=clean)[0] == [
        mailing("email@example.com", "café")
    ]


def test_filters_judge_the_whole_and_remove_no_line(project):
    english, french = chat("Flood?", PROSE["en"]), chat("Crue ?", PROSE["fr"])
    kept, dropped = cleaned(project, [english, french], clean={"language": True, "c4": True})
    assert (kept, dropped) == ([english], {"language: looks like fr": 1})


def test_a_users_step_judges_the_whole_and_rewrites_each_part(project):
    project.write("mine.py", "def tidy(text):\n    return len(text) > 5 and text.replace('Acme', 'Ours')")
    chats = [chat("Who?", "Not me"), chat("A", "B"), chat("Is it Acme?", "Acme, yes"), chat("Who?", "It is Acme")]
    kept, dropped = cleaned(project, chats, clean={"custom": "mine:tidy"})
    assert kept == [chats[0], chat("Is it Ours?", "Ours, yes")]
    assert dropped == {"mine.tidy: rejected": 1, "mine.tidy: rejected a part of it": 1}


def test_a_shared_system_turn_makes_no_near_duplicates():
    long, other = random_texts(2, words=2000)
    first, second = random_texts(2, words=20, seed=1)
    tools = {"tools": [{"type": "function", "function": {"name": "f", "description": other}}]}
    chats = [chat("Why?", first, long) | tools, chat("Why?", second, long) | tools, chat("Why?", long)]
    chats.append(chat("Why?", with_changes(long, {5, 900}), other))
    bands = signatures(list(map(as_document, chats)), Dedup(method="near"))
    alike = (bands[:, None] == bands[None]).any(axis=2)
    assert np.argwhere(np.triu(alike, 1)).tolist() == [[2, 3]]


def test_a_tokenizer_learns_from_words_and_not_from_json(job):
    piece = write_piece(job.store, [[as_document(chat('Say "hi"\n', "", tool_calls=calling(to="Ann"))), b""]])
    assert list(sample(job.store, [piece], 10**6, 0, job.progress)) == ['Say "hi"\n\n\nname send arguments to Ann']


def test_a_dataset_of_conversations_is_selected_and_inspected_as_any_other(tmp_path):
    lab, (quiz, long) = Tuning(tmp_path), random_texts(2, words=300)
    sharegpt = {"messages": [{"from": "human", "value": "Hi?"}, {"from": "gpt", "value": "Hello."}]}
    leaked = chat("Say it.", "\n".join(quiz.split()))  # JSON would join its words with backslashes
    chats = [chat("Hi?", "Hello."), sharegpt, chat("Hi?", "Hello.", "Be kind."), leaked]
    chats += [chat("Go.", long), chat("Go.", with_changes(long, {7})), chat("Bad?", "Low."), chat("Drop", "me")]
    lab.write("chat.jsonl", "\n".join(json.dumps(one | {"stars": 1 if n == 6 else 5}) for n, one in enumerate(chats)))
    lab.write_jsonl("quiz.jsonl", [quiz])
    lab.write("mine.py", "def keep(text): return text != 'Drop\\n\\nme'\ndef size(texts): return list(map(len, texts))")
    scores = {"stars": {"field": "stars"}, "size": {"function": "mine:size"}}
    lab.config["sources"]["chat"] |= {"clean": {"custom": "mine:keep"}, "scores": scores}
    lab.config |= {"runs": {}, "tasks": {"quiz": {"type": "last_word", "path": "quiz.jsonl"}}}
    lab.config["datasets"]["chat"] |= {"dedup": "near", "decontaminate": ["quiz"], "where": {"stars": {"min": 3}}}
    lab.settle("datasets/chat/manifest.json")
    assert stored_scores(lab, "size", "chat")[:3] == [len("Hi?\n\nHello.")] * 2 + [len("Be kind.\n\nHi?\n\nHello.")]
    assert len(lab.documents("chat")) == 3
    shown = lab.tokenonce("inspect", "results/datasets/chat", "--dropped").output
    assert "user: Drop" in shown
    assert "<|start|>user" in shown
    assert '"role"' not in shown
