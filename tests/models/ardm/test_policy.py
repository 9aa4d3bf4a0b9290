import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.ardm.kl_tracker import KlTracker
from models.ardm.policy import expected_cost, naive_starts, optimal_policy, optimal_starts
from utils.errors import UserError

L = np.array([9, 5, 3, 2.5, 1.2, 1.1, 1, 0.9])


@pytest.mark.parametrize(
    ("starts", "cost"),
    [([0], 72), ([0, 2], 36), ([0, 1, 4], 28.8), ([0, 1, 2, 4], 24.8), (list(range(8)), 23.7)],
)
def test_worked_example(starts, cost):
    assert optimal_starts(L, len(starts)) == starts
    assert expected_cost(L, starts) == pytest.approx(cost)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=9))
def test_equals_brute_force_with_ties(values):
    components, n = np.array(sorted(values, reverse=True), float), len(values)
    for budget in range(1, n + 1):
        every = [[0, *rest] for rest in itertools.combinations(range(1, n), budget - 1)]
        best = min(every, key=lambda starts: (expected_cost(components, starts), starts[::-1]))
        assert optimal_starts(components, budget) == best


def test_equals_the_quadratic_programme_at_a_real_size():
    components = -np.sort(-np.random.default_rng(0).exponential(size=300))
    ends, starts = np.mgrid[:301, :300]
    block = np.where(starts < ends, (ends - starts) * components, np.inf)
    cost = np.r_[0, np.full(300, np.inf)]
    for _ in range(20):
        cost = (cost[:300] + block).min(axis=1)
    assert expected_cost(components, optimal_starts(components, 20)) == pytest.approx(cost[300])


def test_noise_is_sorted_away_within_each_stage():
    assert optimal_policy(np.stack([L[::-1], L]), 3) == [[0, 1, 4]] * 2


def test_naive_policy():
    assert naive_starts(10, 3) == [0, 3, 7]


@pytest.mark.parametrize("budget", [0, 9])
def test_a_budget_out_of_range_is_refused(budget):
    with pytest.raises(UserError, match="from 1 to 8"):
        optimal_starts(L, budget)


def test_tracker_applies_repeats_in_turn_and_interpolates():
    tracker = KlTracker(1, 4, 256)
    tracker.update([1, 1, 3], [1.0, 3.0, 0.5])
    assert tracker.values == pytest.approx([2, 1.1, 2, 0.5])
    assert tracker.components()[0] == pytest.approx([1.1, 1.1, 0.8, 0.5])


def test_tracker_keeps_stages_apart_and_a_bounded_history():
    tracker = KlTracker(2, 2, 16, kept=3)
    tracker.update([1], [7.0])
    for step in range(5):
        tracker.remember(step)
    assert tracker.components().tolist() == [[7, 7], [1, 1]]
    assert [step for step, _ in tracker.history] == [2, 3, 4]
