"""Drawing a few things at random from very many, in one pass over their groups and with memory for the few alone."""

import heapq
import random
from collections import Counter
from collections.abc import Sequence
from typing import Generic, TypeVar

Group = TypeVar("Group")
MOST_SHARDS = 32  # that `publish` reads of each source, since it runs on the login node


class Draw(Generic[Group]):
    """Each member of each group is equally likely to be among the `count` that are drawn."""

    def __init__(self, count: int, seed: str) -> None:
        self._count, self._random = count, random.Random(seed)
        self._groups = 0
        self._earliest: list[tuple[float, int, int, Group]] = []  # a heap, with the latest arrival on top

    def offer(self, group: Group, members: int) -> None:
        """Members arrive after exponential waits, and the earliest win. So only a group's first few need a time."""
        self._groups += 1
        arrival = 0.0
        for waiting in range(members, 0, -1):
            arrival += self._random.expovariate(waiting)
            entry = (-arrival, self._groups, members, group)
            if len(self._earliest) < self._count:
                heapq.heappush(self._earliest, entry)
            elif heapq.heappushpop(self._earliest, entry) is entry:
                return

    def drawn(self) -> list[tuple[Group, list[int]]]:
        """The groups in the order of their offers, each with the numbers of its members that were drawn."""
        winners = Counter(number for _, number, _, _ in self._earliest)
        groups = {number: (group, members) for _, number, members, group in self._earliest}
        return [
            (group, sorted(self._random.sample(range(members), winners[number])))
            for number, (group, members) in sorted(groups.items())
        ]


def spread_out(shards: Sequence[Group]) -> Sequence[Group]:
    """Up to MOST_SHARDS of them, at even distances."""
    return shards[:: -(-len(shards) // MOST_SHARDS) or 1]
