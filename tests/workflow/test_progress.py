"""Progress in words, and how often a log gets a line."""

import io

from hypothesis import given
from hypothesis import strategies as st

from tokenonce.workflow.progress import StepProgress, duration
from tokenonce.workflow.terminal import Terminal


def report(key, done, total=None, resumed_at=0, finished=False, note=""):
    return {"key": key, "done": done, "total": total, "resumed_at": resumed_at, "finished": finished, "note": note}


def started(unit, estimates):
    progress = StepProgress("clean news", unit, estimates, began=0)
    progress.update(report(next(iter(estimates)), 0), 0)
    return progress


def test_bytes_have_a_rate_and_a_time_left():
    progress = started("bytes", {"a": 10**8, "b": 3 * 10**8})
    progress.update(report("a", 0, finished=True), 5)
    progress.update(report("b", 10**8), 10)
    assert progress.under_way(10) == "200 MB of 400 MB, 20 MB/s, 10 s left"
    progress.update(report("b", 0, finished=True), 40)
    assert progress.finished(40) == "done, 400 MB in 40 s, 10 MB/s"


def test_neither_loading_nor_an_earlier_commands_steps_count_towards_the_rate():
    progress = started("steps", {"a": 0})
    assert progress.under_way(20) == "running for 20 s"
    progress.update(report("a", 500, 1000, resumed_at=500), 30)
    progress.update(report("a", 600, 1000, resumed_at=500, note="loss 3.2"), 80)
    assert progress.under_way(80) == "600 of 1,000 steps, 2 steps/s, 3 min left, loss 3.2"
    progress.update(report("a", 0), 90)  # the next Slurm job
    assert progress.done == 600
    progress.update(report("a", 590, 1000, resumed_at=590), 100)
    progress.update(report("a", 1000, 1000, resumed_at=590, finished=True), 250)
    assert progress.finished(250) == "done, 500 steps in 4 min, loss 3.2"


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2000), st.none() | st.integers(0, 2000))))
def test_whatever_jobs_report_the_end_is_whole(reports):
    progress = started("bytes", dict.fromkeys("abc", 1000))
    for key, done, total in reports:
        progress.update(report(key, done, total), 1)
        assert 0 <= (progress.fraction or 0) <= 1 and "-" not in progress.under_way(2)
    for key in "abc":
        progress.update(report(key, 0, 1000, finished=True), 3)
    assert (progress.done, progress.fraction) == (3000, 1)


def test_a_log_gets_few_lines_however_long_a_step_takes():
    stream, progress = io.StringIO(), started("steps", {"a": 0})
    terminal = Terminal(stream, has_bars=False)
    for second in range(1, 24 * 3600):
        terminal.show([progress], second)
    lines = stream.getvalue().splitlines()
    assert lines[0] == "clean news: running for 5.0 s" and 144 <= len(lines) <= 160


def test_a_step_that_has_counted_everything_claims_no_rate():
    stream, progress = io.StringIO(), started("bytes", {"a": 10**6})
    progress.update(report("a", 0, finished=True), 1)
    terminal = Terminal(stream, has_bars=False)
    for second in range(1, 61):
        terminal.show([progress], second)
    assert stream.getvalue() == "clean news: finishing after 1 MB\n"


def test_a_message_cannot_steer_the_terminal():
    stream = io.StringIO()
    Terminal(stream, has_bars=True).line("a.jsonl \x1b[2J\nnext")
    assert stream.getvalue() == "a.jsonl \\x1b[2J\nnext\n"


def test_durations_suit_their_size():
    assert list(map(duration, (0.44, 9.96, 99.6, 7200, 10**6))) == ["0.4 s", "10 s", "2 min", "2.0 h", "11.6 days"]
