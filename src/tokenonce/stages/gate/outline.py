"""A run's model with shapes and no memory, and a miniature of it that can be run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tokenonce.config.errors import UserError
from tokenonce.config.extras import require_extra
from tokenonce.model.build import build, configure, skeleton
from tokenonce.model.factory import describe
from tokenonce.model.lora import add_adapters, check_names, choose
from tokenonce.model.origin import Origin, lora_in, objective_in
from tokenonce.model.scorer import Scorer, scorer_of
from tokenonce.stages.gate.miniature import miniature
from tokenonce.store import Store

SMALL_FAILS = ("the model fails on a small batch", "Check its `config`.")


def outline_of(store: Store, origin: Origin, called: str = "the model") -> Scorer:
    """On the meta device, or a user's module as it is."""
    with blaming(f"{called} cannot be built", "Check its `config`."):
        if "factory" in origin:
            return scorer_of(build(store, origin), origin)
        model = skeleton(configure(store, origin), objective_in(origin))
    if lora := lora_in(origin):
        require_extra("lora", "peft", "`model.lora`")
        check_names(model, lora)
        with blaming("peft cannot adapt this model", "Name other `targets`."):
            add_adapters(model, lora)
    return scorer_of(model, origin)


def miniature_of(outline: Scorer, origin: Origin) -> Scorer | None:
    """It also shows how the outline will take its loss, which only running a model tells."""
    with blaming(*SMALL_FAILS):
        if outline.own_code or not (small := miniature(outline.model, objective_in(origin))):
            return None
        if lora := lora_in(origin):  # the layers that it names may be among those that the miniature lacks
            add_adapters(small, lora if choose(small, lora).adapted else replace(lora, targets=()))
        trial = scorer_of(small, origin)
        trial.choose_loss()
    outline.from_hidden = trial.from_hidden
    return trial


@contextmanager
def blaming(what: str, cure: str) -> Iterator[None]:
    """Whatever a model's code raises here comes from the user's settings or module."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        raise UserError(f"{what}: {describe(error)}. {cure}") from None
