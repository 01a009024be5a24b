import json
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from tokenonce.data import skips
from tokenonce.data.drops import DropLog, dropped_positions, located_counts


@given(st.dictionaries(st.integers(0, 2**32 - 1), st.sampled_from("ab")))
def test_a_record_gives_back_every_position_in_whatever_order_they_came(reasons):
    log = DropLog()
    for position, reason in reasons.items():
        log.add(reason, position)
    record = json.loads(json.dumps(log.facts()))
    for reason in set(reasons.values()):
        positions = sorted(position for position in reasons if reasons[position] == reason)
        assert (dropped_positions(record, reason), located_counts(record)[reason]) == (positions, len(positions))


PLACES = st.builds("{}{}".format, st.sampled_from(["line ", "a.txt line ", "b0", "caf\udce9"]), st.integers(0, 99))


@given(st.lists(st.tuples(st.sampled_from("ab"), PLACES | st.just("whole file"), st.booleans()), min_size=10))
def test_a_cut_gives_back_every_skipped_place_wherever_it_was_resumed(skipped):
    records = []
    with mock.patch.object(skips, "CHUNK", skips.EXAMPLES):
        for resumes in (False, True):
            log = skips.SkipLog(made := {"dropped": {}, "examples": {}})
            for reason, place, is_savepoint in skipped:
                log.add(reason, place)
                if resumes and is_savepoint:
                    log.flush()
                    log = skips.SkipLog(made := json.loads(json.dumps(made)))
            log.flush()
            records.append(made)
    assert records[0] == records[1] and skips.located_skips(made) == made["dropped"]
    for reason in made["dropped"]:
        assert list(skips.skipped_places(made, reason)) == [place for why, place, _ in skipped if why == reason]


def test_a_cut_that_an_older_release_began_claims_no_more_than_its_examples():
    log = skips.SkipLog(made := {"dropped": {"empty": 9}, "examples": {"empty": ["line 1"] * 5}})
    log.add("empty", "line 20")
    log.flush()
    assert (made["dropped"], skips.located_skips(made)) == ({"empty": 10}, {"empty": 5})
