import json

from tokenonce.stages.train.log import Log


def line(step):
    return {"step": step, "loss": 2.0, "tokens_per_second": 12345.6}


def test_a_logged_step_gets_a_line_with_loss_perplexity_and_speed(tmp_path, capsys):
    Log(tmp_path / "log.jsonl", "run 'small'", 149, 300, None).write(line(150))
    assert capsys.readouterr().err == "run 'small': step 150/300, loss 2.0000, perplexity 7.4, 12,346 tokens/s\n"


def test_resuming_forgets_later_steps_and_a_torn_line(tmp_path):
    path = tmp_path / "log.jsonl"
    for done, tail in ((2, json.dumps(line(3)) + "\n"), (5, '{"step": 3, "lo'), (5, "\0\0\0\n")):
        path.write_text("".join(json.dumps(line(step)) + "\n" for step in (1, 2)) + tail)
        Log(path, "run", done, 9, None).write(line(6))
        assert [json.loads(text)["step"] for text in path.read_text().splitlines()] == [1, 2, 6]
