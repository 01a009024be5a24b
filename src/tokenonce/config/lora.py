"""`model.lora`: training small adapters beside frozen weights."""

from dataclasses import dataclass

from tokenonce.config.base import Invalid, Json, Section, setting
from tokenonce.config.units import Count, Several


@dataclass(frozen=True, kw_only=True)
class Lora(Section):
    """The model's weights stay frozen, and [low-rank adapters](lora.md) are trained. It needs the extra `lora`."""

    rank: Count = setting("The rank of each adapter.", 16)
    alpha: float | None = setting(
        "An adapter's output is multiplied by `alpha / rank`. Without it, twice `rank`.", None
    )
    targets: Several[str] = setting(
        "The linear layers that get an adapter, by the ends of their names, as in `[q_proj, v_proj]`. Without it, all "
        "but the head and the routers of experts.",
        (),
    )
    dropout: float = setting("The share of an adapter's inputs that is dropped in training.", 0.0)
    train_whole: Several[str] = setting(
        "Modules that are trained in full, by the ends of their names, as in `[embed_tokens, lm_head]`.", ()
    )

    def __post_init__(self) -> None:
        if self.alpha is not None and self.alpha <= 0:
            raise Invalid("should be above 0", "alpha")
        if not 0 <= self.dropout < 1:
            raise Invalid("should be at least 0, and below 1", "dropout")
        if "all-linear" in self.targets:
            raise Invalid("all linear layers are the default, so remove it", "targets")
        if both := sorted(set(self.targets) & set(self.train_whole)):
            raise Invalid(f"'{both[0]}' is also among the `targets`; name it in one place", "train_whole")

    @property
    def scale(self) -> float:
        return self.alpha / self.rank if self.alpha else 2.0

    def content(self) -> Json:
        """For an origin, and so for keys: the same for all ways to write the same adapters."""
        names = {"targets": sorted(set(self.targets)), "train_whole": sorted(set(self.train_whole))}
        said = {"rank": self.rank, "alpha": float(self.alpha or 2 * self.rank), "dropout": self.dropout, **names}
        return {name: value for name, value in said.items() if value}
