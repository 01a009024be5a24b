"""From links to the nodes that are not the lowest of their cluster, with one block of nodes in memory at a time.

Blocks are joined from the highest down. Where a cluster of one block reaches two nodes below it, a link between those
is passed on, so the lower blocks stay connected just as they were and need not know of the higher ones.
"""

from collections.abc import Iterator

import numpy as np

from tokenonce.stages.dedup.buckets import Rows, gathered, slices
from tokenonce.stages.dedup.links import distinct

MOST_LINKS = 1 << 18  # at a time. With few, most of them find their clusters joined already.


def join_block(links: Rows, nodes: range, batch_rows: int) -> Iterator[np.ndarray]:
    """Given all links from `nodes`: those to pass on, and then in order one from each node that has a lower copy.

    That one leads to the lowest node of its cluster, or else into a lower block.
    """
    first, parents = nodes.start, np.arange(nodes.start, nodes.stop)
    for batch in gathered(links, min(batch_rows, MOST_LINKS)):
        high, low = batch[parents[batch[:, 0] - first] != batch[:, 1]].T  # most are known from another band
        while len(high):
            one, other = _roots(parents, first, high), _roots(parents, first, low)
            apart = np.flatnonzero(one != other)
            high, low = np.maximum(one[apart], other[apart]), np.minimum(one[apart], other[apart])
            if (below := high < first).any():
                yield distinct(np.column_stack([high[below], low[below]]))
                high, low = high[~below], low[~below]
            np.minimum.at(parents, high - first, low)  # where two links meet, the other has its turn in the next round
    for some in slices(parents):
        copies = np.flatnonzero(some != np.arange(first, first + len(some))) + first
        yield np.column_stack([copies, _roots(parents, nodes.start, copies)])
        first += len(some)


def _roots(parents: np.ndarray, first: int, nodes: np.ndarray) -> np.ndarray:
    """The lowest node that each leads to. Each step is written back, so a chain that is asked for whole halves."""
    roots, rising = nodes.copy(), np.flatnonzero(nodes >= first)
    while len(rising):
        before = roots[rising]
        roots[rising] = parents[nodes[rising] - first] = after = parents[before - first]
        rising = rising[(after != before) & (after >= first)]
    return roots
