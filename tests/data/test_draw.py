from collections import Counter

from tokenonce.data.draw import Draw


def drawn(sizes, count, seed):
    draw = Draw(count, str(seed))
    for group, members in enumerate(sizes):
        draw.offer(group, members)
    return [(group, member) for group, members in draw.drawn() for member in members]


def test_every_member_is_as_likely_as_any_other_whatever_its_group():
    times = Counter(member for seed in range(4000) for member in drawn([1, 12, 0, 2, 5], 5, seed))
    assert len(times) == 20 and all(880 < count < 1120 for count in times.values())  # 1000, give or take 27


def test_few_members_are_all_drawn_once_and_very_many_cost_no_more():
    assert drawn([2, 0, 1], 10, 0) == [(0, 0), (0, 1), (2, 0)]
    assert len(set(drawn([10**12] * 100, 7, 0))) == 7
