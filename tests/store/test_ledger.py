from hypothesis import given
from hypothesis import strategies as st

from tokenonce.store.ledger import Ledger


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(), st.booleans()), max_size=12))
def test_the_last_note_wins_across_processes_and_compaction(tmp_path_factory, notes):
    folder, expected = tmp_path_factory.mktemp("ledger"), {}
    for name, value, compact in notes:
        ledger = Ledger(folder)
        if compact:
            ledger.compact()
        ledger.note(name, value)
        expected[name] = value
    assert {name: Ledger(folder).get(name) for name in expected} == expected


def test_half_a_line_from_a_killed_job_costs_only_that_line(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.note("whole", 1)
    ledger.note("cut", 2)
    [journal] = tmp_path.iterdir()
    journal.write_bytes(journal.read_bytes()[:-9])
    Ledger(tmp_path).note("later", 3)
    assert [Ledger(tmp_path).get(name) for name in ("whole", "cut", "later")] == [1, None, 3]
