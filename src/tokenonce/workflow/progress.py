"""How far a step is, from the reports of its jobs, in words."""

from dataclasses import dataclass, field

from tokenonce.config.errors import readable_size
from tokenonce.job.events import ItemProgress
from tokenonce.job.stages import Unit


@dataclass
class StepProgress:
    label: str
    unit: Unit | None
    estimates: dict[str, int]  # the planner's size of each item, in bytes
    began: float | None = None  # when a job first reported, so that waiting in a queue lowers no rate
    done: int = 0
    total: int = 0
    note: str = ""
    _resumed: int = 0
    _counted: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # each item's done, total and resumed
    _counting_since: float | None = None

    def __post_init__(self) -> None:
        self._counted = {key: (0, size * (self.unit == "bytes"), 0) for key, size in self.estimates.items()}
        self.total = sum(total for _, total, _ in self._counted.values())

    def update(self, report: ItemProgress, now: float) -> None:
        done_before, total_before, resumed_before = self._counted.get(report["key"], (0, 0, 0))
        total = total_before if report["total"] is None else report["total"]
        done = max(total, report["done"]) if report["finished"] else report["done"]
        if done_before and not done:  # another Slurm job has taken the item over, and has yet to find its checkpoint
            return
        # That checkpoint may be this command's own work, so only the first count can tell what was there before.
        resumed = report["resumed_at"] if done_before == resumed_before else min(resumed_before, done)
        total = max(total, done) if total else 0
        self._counted[report["key"]] = done, total, resumed
        self.done += done - done_before
        self.total += total - total_before
        self._resumed += resumed - resumed_before
        self.note = report["note"] or self.note
        if self._counting_since is None or (self.done <= self._resumed and report["total"] is not None):
            self._counting_since = now  # loading a model is no part of the rate

    @property
    def fraction(self) -> float | None:
        return min(self.done / self.total, 1) if self.unit and self.total else None

    def under_way(self, now: float) -> str:
        if self.began is None:
            return "waiting to start"
        if self.fraction == 1:  # it is saving, or Slurm has yet to say that it has ended
            return f"finishing after {self._amount(self.total)}"
        rate = self._rate(now)
        if not (self.unit and rate):
            return f"running for {duration(now - self.began)}"
        if not self.total:
            return f"{self._amount(self.done)}, {self._speed(rate)}"
        done = readable_size(self.done) if self.unit == "bytes" else f"{self.done:,}"
        left = duration((self.total - self.done) / rate)
        parts = [f"{done} of {self._amount(self.total)}", self._speed(rate), f"{left} left", self.note]
        return ", ".join(filter(None, parts))

    def finished(self, now: float) -> str:
        seconds = 0 if self.began is None else now - self.began
        amount = self.done - self._resumed
        if not (self.unit and amount > 0 and seconds > 0):
            return f"done in {duration(seconds)}"
        # A note has the speed of the work itself, which a mean that includes loading a model would contradict.
        parts = [f"done, {self._amount(amount)} in {duration(seconds)}", self.note or self._speed(amount / seconds)]
        return ", ".join(parts)

    def _rate(self, now: float) -> float:
        seconds = 0 if self._counting_since is None else now - self._counting_since
        return max(self.done - self._resumed, 0) / seconds if seconds > 0 else 0

    def _amount(self, amount: int) -> str:
        return readable_size(amount) if self.unit == "bytes" else f"{amount:,} {self.unit}"

    def _speed(self, rate: float) -> str:
        if self.unit == "bytes":
            return f"{readable_size(rate)}/s"
        return f"{rate:,.0f} {self.unit}/s" if rate >= 100 else f"{rate:.3g} {self.unit}/s"


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, hours = round(seconds / 60), seconds / 3600
    if seconds < 99.5:
        return f"{seconds:.0f} s"
    if minutes < 100:
        return f"{minutes} min"
    return f"{hours:.1f} h" if hours < 48 else f"{hours / 24:.1f} days"
