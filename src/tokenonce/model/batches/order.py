"""The order of the data: a function of the seed and of how many sequences came before, with no index in memory."""

import hashlib
import heapq
from collections.abc import Iterator, Sequence
from functools import lru_cache

_WORD = (1 << 64) - 1


def derive(*parts: object) -> int:
    """64 bits that depend on all the parts, the same on every machine and with every version of every library."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def shuffled(number: int, count: int, key: int) -> int:
    """Where the permutation `key` of range(count) sends `number`.

    A Feistel network permutes the numbers of some even bit length. It is applied until it lands below `count`.
    """
    half = max(2, ((count - 1).bit_length() + 1) // 2)
    while True:
        left, right = number >> half, number & ((1 << half) - 1)
        for round_key in _round_keys(key):
            mixed = ((right ^ round_key) * 0xBF58476D1CE4E5B9) & _WORD
            mixed = ((mixed ^ (mixed >> 29)) * 0x94D049BB133111EB) & _WORD
            left, right = right, left ^ (mixed >> (64 - half))
        number = (left << half) | right
        if number < count:
            return number


@lru_cache(1024)
def _round_keys(key: int) -> tuple[int, ...]:
    return tuple(derive(key, number) for number in range(6))


def interleave(shares: Sequence[float], drawn: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Endless turns of (source, how many it gave before), from the point where the sources have given `drawn`.

    This is the quota method of apportionment: of the sources that are not ahead of their share, take the one that
    would soonest fall a whole turn behind. Each stays within one turn of its share, so within two over any stretch.
    """
    counts, total = list(drawn), sum(drawn)
    ahead = sorted((counts[source] / share, source) for source, share in enumerate(shares) if share)
    due: list[tuple[float, int]] = []
    while True:
        total += 1
        while ahead and ahead[0][0] < total:
            source = heapq.heappop(ahead)[1]
            heapq.heappush(due, ((counts[source] + 1) / shares[source], source))
        turn = heapq.heappop(due)
        heapq.heappush(ahead, turn)
        yield turn[1], counts[turn[1]]
        counts[turn[1]] += 1
