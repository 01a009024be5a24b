"""A causal model's losses on windows, with what windows share computed once where the model allows it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from tokenonce.data.tasks.windows import Window
from tokenonce.stages.evaluate.metrics import Scored
from tokenonce.stages.evaluate.passes import Passes, alike
from tokenonce.stages.evaluate.trees import Forest, Tree, grow_trees, lay_out

_LIMITS_ATTENTION = re.compile(r"window|attention_chunk_size|original_max_position")
_PROBE_WIDTH = 48


def causal_scores(passes: Passes, windows: Sequence[Window]) -> Iterator[Scored]:
    widest = widest_tree(passes)
    trees = grow_trees(windows, widest)
    # Wider rows never branch, and must keep the model's own mask.
    yield from _tree_scores(passes, windows, [tree for tree in trees if tree.size > widest])
    yield from _tree_scores(passes, windows, [tree for tree in trees if tree.size <= widest])


def _tree_scores(passes: Passes, windows: Sequence[Window], trees: list[Tree]) -> Iterator[Scored]:
    for rows, width in passes.batches([tree.size for tree in trees]):
        forest = lay_out([trees[row] for row in rows], windows, width, passes.pad_id)
        if forest.branches:
            with _attending_within_branches(passes, forest):
                scores = passes.token_scores(forest.ids, forest.places, forest.targets, positions=forest.positions)
        else:
            scores = passes.token_scores(forest.ids, forest.places, forest.targets)
        cuts = np.cumsum([len(windows[number].scored) for number in forest.windows])[:-1]
        yield from zip(forest.windows, np.split(scores[0], cuts), np.split(scores[1], cuts), strict=True)


def widest_tree(passes: Passes) -> int:
    """The most tokens in a row that branches: 0 for a model that would not give each branch its own logits."""
    if passes.scorer.own_code:
        return 0
    # The trees' mask replaces the model's own, so it must stay within any sliding window.
    settings = passes.scorer.model.config.get_text_config().to_dict()
    limits = [value for name, value in settings.items() if _LIMITS_ATTENTION.search(name) and type(value) is int]
    widest = min(limit for limit in (passes.context, *limits) if limit > 0)
    return widest if widest >= 8 and _keeps_branches_apart(passes, min(widest, _PROBE_WIDTH)) else 0


@torch.no_grad()
def _keeps_branches_apart(passes: Passes, width: int) -> bool:
    """Recurrent models, and those that count positions for themselves, fail this."""
    ids = np.random.default_rng(0).integers(passes.tokenizer["vocab_size"], size=width + 1)
    ids[ids == passes.pad_id] -= 1 if passes.pad_id else -1  # some models give padding no position
    long, short = ids[:-3], np.concatenate([ids[:2], ids[-4:]])
    windows = [Window(0, tokens, range(1, len(tokens))) for tokens in (long, short)]
    forest = lay_out([Tree([(0, 0), (1, 2)], width)], windows, width, passes.pad_id)
    given = (torch.from_numpy(array).to(passes.device) for array in (forest.ids, forest.positions, short[None, :-1]))
    together, positions, alone = given
    try:
        with _attending_within_branches(passes, forest):
            branch = passes.scorer.logits(together, positions=positions)[:, -3:]
    except (TypeError, ValueError, RuntimeError, IndexError, AssertionError):  # it takes no positions, or no such mask
        return False
    return alike(passes.scorer.logits(alone)[:, -3:], branch)


@contextmanager
def _attending_within_branches(passes: Passes, forest: Forest) -> Iterator[None]:
    columns = torch.arange(forest.ids.shape[1], device=passes.device)
    ends = torch.from_numpy(forest.ends).to(passes.device)
    unseen = (columns[:, None] < columns) | (columns[:, None] >= ends[:, None, None, :])
    mask = torch.zeros_like(unseen, dtype=torch.float32).masked_fill_(unseen, torch.finfo(torch.float32).min)
    with passes.scorer.model.register_forward_pre_hook(
        lambda model, arguments, options: (arguments, {**options, "attention_mask": mask}), with_kwargs=True
    ):
        yield
