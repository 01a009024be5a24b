"""The order of the data: a function of the seed and of how many sequences came before, with no index in memory."""

import hashlib
import heapq
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

_WORD = (1 << 64) - 1


def derive(*parts: object) -> int:
    """64 bits that depend on all the parts, the same on every machine and with every version of every library."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def shuffled(number: int, count: int, key: int) -> int:
    """Where the permutation `key` of range(count) sends `number`.

    A Feistel network permutes the numbers of some even bit length. It is applied until it lands below `count`.
    """
    return _permuted(number, count, _round_keys(key), is_mirrored=False)


def unshuffled(number: int, count: int, key: int) -> int:
    """What the permutation `key` sends to `number`. A Feistel network undoes itself when it is run mirrored."""
    return _permuted(number, count, _round_keys(key)[::-1], is_mirrored=True)


def _permuted(number: int, count: int, round_keys: tuple[int, ...], is_mirrored: bool) -> int:
    half = max(2, ((count - 1).bit_length() + 1) // 2)
    left, right = number >> half, number & ((1 << half) - 1)
    if is_mirrored:
        left, right = right, left
    while True:
        for round_key in round_keys:
            mixed = ((right ^ round_key) * 0xBF58476D1CE4E5B9) & _WORD
            mixed = ((mixed ^ (mixed >> 29)) * 0x94D049BB133111EB) & _WORD
            left, right = right, left ^ (mixed >> (64 - half))
        number = (right << half) | left if is_mirrored else (left << half) | right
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


def memory_of(shares: Sequence[float]) -> int:
    """How many turns `interleave` remembers: a little more than the rarest source waits for one."""
    return math.ceil(1 / min(filter(None, shares))) + 2


def drawn_after(shares: Sequence[float], total: int) -> list[int]:
    """What each source has given after `total` turns of `interleave`, without going through them all.

    Any turn that was open `memory_of` turns ago has since fallen due, and has been taken before each that falls due
    later. So it does not matter which of them had been taken by then, and a guess leads to the exact counts.
    """
    start = max(total - memory_of(shares), 0)
    counts = [int(start * share) for share in shares]
    by_remainder = sorted(range(len(shares)), key=lambda source: counts[source] - start * shares[source])
    for source in by_remainder[: start - sum(counts)]:
        counts[source] += 1
    for source, before in islice(interleave(shares, counts), total - start):
        counts[source] = before + 1
    return counts


def batch_of(shares: Sequence[float], turn: tuple[int, int], skipped: int, batch_size: int) -> int:
    """The number of the batch that takes a turn of `interleave`, where batch 0 begins after `skipped` turns."""
    source, before = turn
    earliest, latest = max(int(before / shares[source]) - 1, 0), int((before + 1) / shares[source]) + 1
    if (earliest - skipped) // batch_size < (latest - skipped) // batch_size:
        earliest += next(
            n for n, taken in enumerate(interleave(shares, drawn_after(shares, earliest))) if taken == turn
        )
    return (earliest - skipped) // batch_size
