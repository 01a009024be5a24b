import pyarrow as pa
import pytest
from tuning_kit import TEMPLATE, Tuning

import tokenonce
from tokenonce.config.errors import UserError
from tokenonce.stages.export import documents

# As Qwen3's drops earlier reasoning, this drops earlier answers. So each of the assistant's turns is an example.
FORGETFUL = TEMPLATE.replace("{{ m.content }}", "{{ m.content if loop.last or m.role == 'user' else '…' }}")


@pytest.fixture
def lab(tmp_path):
    lab = Tuning(tmp_path)
    lab.config["runs"] = {}
    return lab


def export(lab, name, form, **settings):
    lab.config["datasets"][name] |= {"export": [form], **settings}
    lab.settle(f"datasets/{name}/export/{form}", f"datasets/{name}/manifest.json")
    return lab.folder / f"results/datasets/{name}/export/{form}"


def rows_in(folder, split):
    return [
        row
        for file in sorted(folder.glob(f"{split}/*.arrow"))
        for row in pa.ipc.open_stream(file).read_all().to_pylist()
    ]


@pytest.mark.parametrize("chunk", [150, 2**20])
def test_huggingface_holds_the_masks(lab, monkeypatch, chunk):
    monkeypatch.setattr(documents, "CHUNK_TOKENS", chunk)
    folder = export(lab, "chat", "huggingface", sources=["chat", "docs"], validation=0.2)
    dataset = tokenonce.open_dataset(lab.folder / "results/datasets/chat")
    for split in ("train", "validation"):
        rows = rows_in(folder, split)
        assert [row["input_ids"] for row in rows] == [ids.tolist() for ids in dataset.documents(split)]
        assert [row["assistant_masks"] for row in rows] == [mask.tolist() for mask in dataset.masks(split)]
        for row in rows:
            assert row["labels"] == [
                i if bit else -100 for i, bit in zip(row["input_ids"], row["assistant_masks"], strict=True)
            ]
            assert (-100 in row["labels"]) == (row["source"] == "chat")


def test_each_example_of_a_conversation_is_a_row(lab):
    lab.write("forgetful.jinja", FORGETFUL)
    lab.config["tokenizers"]["base"]["chat_template"] = "forgetful.jinja"
    folder = export(lab, "chat", "huggingface", sources={"chat": 0.5, "docs": 0.5}, validation=0.2)
    train, held = (
        [row["input_ids"] for row in rows_in(folder, split) if row["source"] == "chat"]
        for split in ("train", "validation")
    )
    starts = [chat[:end] for chat in lab.chats for end in range(2, len(chat) + 1, 2)]
    assert len(starts) > len(lab.chats)
    assert sorted(train + held) == sorted(lab.ids(start, chat_template=FORGETFUL) for start in starts)
    assert f"range(0, {len(train)})" in (folder / "README.md").read_text()


def test_other_formats_warn_and_pairs_are_refused(lab):
    export(lab, "chat", "nanogpt")
    assert sum("cannot hold the masks" in notice for notice in lab.notices) == 1
    with pytest.raises(UserError, match="source 'pairs' holds pairs of answers"):
        export(lab, "pairs", "huggingface")
