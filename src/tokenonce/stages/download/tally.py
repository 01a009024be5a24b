"""Counting an item's bytes as one whole, over its files and over all tries at each."""

from dataclasses import dataclass

from tokenonce.job.events import Progress


@dataclass
class Tally:
    progress: Progress | None = None
    whole: int | None = None  # the size of all the item's files, if it has several
    _earlier: int = 0  # in the files that are complete
    _done: int = 0
    _total: int | None = None

    def start(self, have: int, size: int | None) -> None:
        """A response begins, for a file that is to have `size` bytes."""
        self._stand_at(self._earlier + have, self.whole or size)

    def reach(self, position: int) -> None:
        new = max(self._earlier + position - self._done, 0)
        self._done += new
        if self.progress:
            self.progress.advance(new)

    def complete(self, size: int) -> None:
        """A file is there, though perhaps from the store or the cache."""
        self._earlier += size
        if self._done != self._earlier:
            self._stand_at(self._earlier, self.whole or size)

    def _stand_at(self, done: int, total: int | None) -> None:
        # Bytes that did not come over the network must count towards no rate, so the count starts anew.
        if self.progress and (done, total) != (self._done, self._total):
            self.progress.expect(total, done=done)
        self._done, self._total = done, total
