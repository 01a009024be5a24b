import json

import pytest
from cleaning_kit import PROSE, Prepared, configure, random_texts

from tokenonce.config.errors import UserError
from tokenonce.stages.overlap import matches, seek

CLEAN = random_texts(40, 100)
PASSAGE = PROSE["en"]


def disguised(text):
    return text.swapcase().replace(" ", " \n ").replace("'", "’")


def test_planted_lambada_passages_are_all_removed(project, shared_data):
    path = shared_data / "lambada_test.jsonl"
    passages = [json.loads(line)["text"] for line in path.read_bytes().splitlines()]
    every = matches([disguised(passage) for passage in passages], seek([[[passage] for passage in passages]], 13, 8))
    assert len(every) == len(passages)
    planted = [f"{CLEAN[0]} {disguised(passage)} {CLEAN[1]}" for passage in passages[::50]]
    project.write_jsonl("web/texts.jsonl", CLEAN[:20] + planted + CLEAN[20:])
    configure(project, {"web": {}}, {"lambada": {"type": "last_word", "path": str(path)}}, decontaminate=["lambada"])
    assert Prepared(project).texts() == CLEAN


def test_only_training_loses_documents_and_counts_go_by_task(project, capsys):
    question = {"context": "Which of these would you take to carry", "choices": ["a lamb uphill", "water"], "label": 0}
    project.write("quiz.jsonl", json.dumps(question))
    project.write("story.txt", PASSAGE)
    tasks = {
        "quiz": {"type": "multiple_choice", "path": "quiz.jsonl"},
        "story": {"type": "perplexity", "path": "story.txt"},
    }
    leaks = [PASSAGE[:200], PASSAGE[100:] + " Which of these would you take to carry water?"]
    project.write_jsonl("web/texts.jsonl", ["\0", *CLEAN[:5], *leaks, *CLEAN[5:]])
    project.write_jsonl("held/texts.jsonl", [PASSAGE])
    sources, validation = {"web": {}, "held": {}}, {"sources": ["held"]}
    configure(project, sources, tasks, validation=validation)
    Prepared(project)
    configure(project, sources, tasks, validation=validation, decontaminate=["story", "quiz"])
    done = Prepared(project)
    assert (done.texts("train"), done.texts("validation")) == (CLEAN, [PASSAGE])
    assert not done.items["pretokenize"]
    said = capsys.readouterr().err
    assert "2 of 43 documents share text with task 'story'" in said
    assert "1 of 43 documents share text with task 'quiz'" in said

    configure(project, sources, tasks, validation=validation, decontaminate=["quiz", "story"])
    again = Prepared(project)
    assert not again.items["overlap"]
    assert again.contamination == {"story": {"documents": 2, "too_short": 0}, "quiz": {"documents": 1, "too_short": 0}}
    configure(project, sources, tasks, decontaminate=["qiuz"])
    with pytest.raises(UserError, match="did you mean 'quiz'"):
        Prepared(project)
