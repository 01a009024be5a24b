import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from project import small_tokenizer_json

from tokenonce.data.tasks.windows import Framing, Window
from tokenonce.data.tokenizers.reference import Reference
from tokenonce.stages.evaluate.trees import grow_trees, lay_out
from tokenonce.stages.tokenize_task import CONTINUATION_ROW, encode_items

END, START = 100, 101


def framed(context, tokens, length, objective="causal", start_id=None):
    """The windows of the ids 0, 1, 2..., each as its ids and those that it scores."""
    framing = Framing({"eos_id": END, "bos_id": None, "start_id": start_id}, objective, length)
    rows = np.array([(0, context, tokens, 1, 1, True)], CONTINUATION_ROW)
    windows = framing.windows(np.arange(context + tokens, dtype=np.uint32), rows)
    return [(ids.tolist(), ids[scored].tolist()) for _, ids, scored in windows]


def test_a_later_block_gets_one_token_and_the_last_is_extended_leftwards():
    assert framed(0, 7, 3) == [([END, 0, 1, 2], [0, 1, 2]), ([2, 3, 4, 5], [3, 4, 5]), ([3, 4, 5, 6], [6])]


def test_a_context_gets_a_start_token_only_from_the_tokenizer_and_is_cut_on_the_left():
    assert framed(2, 1, 8) == [([0, 1, 2], [2])]
    assert framed(2, 1, 8, start_id=START) == [([START, 0, 1, 2], [2])]
    assert framed(0, 1, 8, start_id=START) == [([START, 0], [0])]
    assert framed(9, 2, 3) == [([7, 8, 9, 10], [9, 10])]
    assert framed(9, 2, 5, "masked", START) == [([START, 8, 9, 10, END], [9, 10])]


@given(st.integers(0, 30), st.integers(1, 30), st.integers(3, 12), st.booleans(), st.sampled_from([None, START]))
def test_each_token_is_scored_once_within_the_models_context(context, tokens, length, masked, start_id):
    windows = framed(context, tokens, length, "masked" if masked else "causal", start_id)
    assert [token for _, scored in windows for token in scored] == list(range(context, context + tokens))
    assert all(len(ids) <= length + (not masked) for ids, _ in windows)


def test_whitespace_that_ends_a_context_goes_to_the_continuation():
    reference = Reference(small_tokenizer_json().encode())
    spellings = [("It is ", "the end"), ("It is", " the end")]
    items = [{"context": context, "continuations": [rest]} for context, rest in spellings]
    for _, context, [continuation] in encode_items(reference, items):
        assert [context.tolist(), continuation.tolist()] == reference.ids(["It is", " the end"])


@given(st.lists(st.lists(st.integers(0, 2), min_size=2, max_size=9), min_size=1, max_size=12), st.integers(0, 30))
def test_in_a_tree_each_scored_token_is_predicted_from_exactly_its_own_past(sequences, widest):
    windows = [Window(0, np.array(each, np.uint32), range(len(each) // 2, len(each))) for each in sequences]
    trees = grow_trees(windows, widest)
    width = max(tree.size for tree in trees)
    forest = lay_out(trees, windows, width, pad_id=9)
    assert sorted(forest.windows) == list(range(len(windows)))
    assert widest or not forest.branches
    asked = [(sequences[number], place) for number in forest.windows for place in windows[number].scored]
    for (sequence, place), flat, target in zip(asked, forest.places, forest.targets, strict=True):
        row, column = divmod(flat, width)
        seen = [each for each in range(column + 1) if column < forest.ends[row, each]]
        assert [*forest.ids[row, seen], target] == sequence[: place + 1]
        assert forest.positions[row, seen].tolist() == list(range(place))


def test_choices_compute_their_context_once():
    choices = [[*range(100), 200 + choice, 7, 8] for choice in range(4)]
    windows = [Window(0, np.array(each, np.uint32), range(100, 103)) for each in choices]
    assert [tree.size for tree in grow_trees(windows, 1024)] == [100 + 4 * 2]
    assert [tree.size for tree in grow_trees(windows, 0)] == [102] * 4
