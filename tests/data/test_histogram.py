import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenonce.data.histogram import MOST_BINS, bin_edges, bins_of


def edges_of(values):
    return bin_edges(np.array(values, float), float(min(values)), float(max(values)))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.floats(0, 1) | st.integers(-9, 9), min_size=1))
def test_each_number_lies_in_its_bin_whatever_their_scale(values):
    edges = edges_of(values)
    assert edges == sorted(edges) and len(edges) <= MOST_BINS + 5
    for value, number in zip(values, bins_of(np.array(values, float), edges), strict=True):
        assert edges[number] <= value <= edges[number + 1]


def test_edges_are_round_and_an_outlier_gets_one_bin():
    assert edges_of([0, 1, 1]) == [0, 1, 2]
    assert edges_of([0.013, 0.5, 1.0]) == [number / 20 for number in range(21)]
    assert edges_of([*np.linspace(10, 29.5, 500), 1e6]) == [*range(10, 31), 1e6]
    assert edges_of([0] * 90 + [1, 2, 3, 4, 5]) == [*range(7)]


def test_bins_widen_for_a_long_tail_and_zeros_keep_their_own():
    assert edges_of([0] * 50 + [1, 3, 7, 30, 400]) == [0, 1, 2, 5, 10, 20, 50, 100, 200, 500]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("sigma", [1.5, 3, 8, 40])
def test_no_bin_is_crowded_by_a_long_tail(sigma, sign):
    for seed in range(10):
        chance = np.random.default_rng(seed)
        values = sign * chance.lognormal(chance.uniform(-20, 20), sigma, 2000)
        edges = edges_of(values)
        assert edges[0] <= values.min() and values.max() <= edges[-1] and len(edges) <= MOST_BINS + 5
        assert np.bincount(bins_of(values, edges)).max() <= len(values) / 2
