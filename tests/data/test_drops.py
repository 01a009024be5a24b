import json

from hypothesis import given
from hypothesis import strategies as st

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
