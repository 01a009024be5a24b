import json
import os
import sys

from tokenonce.stages.train.log import Log


def line(step):
    return {"step": step, "loss": 2.0, "tokens_per_second": 12345.6}


def test_a_terminal_gets_a_bar_with_loss_perplexity_and_speed(tmp_path, monkeypatch):
    screen, terminal = os.openpty()
    with open(terminal, "w") as stream, open(screen, "rb", buffering=0) as shown:
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setattr(sys, "stderr", stream)
        log = Log(tmp_path / "log.jsonl", "run 'small'", 149, 300, None)
        log.advance()
        log.write(line(150))
        log.close()
        seen = b""
        while not seen.endswith(b"\n"):
            seen += shown.read(4096)
    last = seen.decode().strip().rpartition("\r")[2]
    assert last.startswith("run 'small' 150/300 |") and last.endswith("loss 2.0000, perplexity 7.4, 12,346 tokens/s")


def test_resuming_forgets_later_steps_and_a_torn_line(tmp_path):
    path = tmp_path / "log.jsonl"
    for done, tail in ((2, json.dumps(line(3)) + "\n"), (5, '{"step": 3, "lo'), (5, "\0\0\0\n")):
        path.write_text("".join(json.dumps(line(step)) + "\n" for step in (1, 2)) + tail)
        Log(path, "run", done, 9, None).write(line(6))
        assert [json.loads(each)["step"] for each in path.read_text().splitlines()] == [1, 2, 6]
