"""Step budgets: how to split a stage's N steps among B network calls (paper, section 3.1).

A policy lists the step at which each block starts. Block [l, r) generates r - l units from
one call at step l, at an expected cost of (r - l) L_l.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from utils.errors import UserError
from utils.jit import compiled

Policy = list[list[int]]  # Block starts, for each stage.


def check_budget(budget: int, units: int) -> None:
    if not 1 <= budget <= units:
        raise UserError(
            f"A budget of {budget} is out of range: there are {units:,} units to generate. "
            f"Choose --budget from 1 to {units}."
        )


def naive_starts(units: int, budget: int) -> list[int]:
    check_budget(budget, units)
    return [round(j * units / budget) for j in range(budget)]


def expected_cost(components: NDArray[np.float64], starts: Sequence[int]) -> float:
    return float(np.diff([*starts, len(components)]) @ components[list(starts)])


def decreasing(components: NDArray[np.float64]) -> NDArray[np.float64]:
    """True components fall with t. Left unsorted, the programme would exploit their noise."""
    return -np.sort(-np.asarray(components, np.float64), axis=-1)


def optimal_starts(components: NDArray[np.float64], budget: int) -> list[int]:
    """The cheapest split of one stage. Among equals, the earliest starts win."""
    check_budget(budget, len(components))
    if budget == len(components):
        return list(range(budget))
    return [int(start) for start in _solve(decreasing(components), budget)]


def optimal_policy(components: NDArray[np.float64], budget: int, given: int = 0) -> Policy:
    """`components` is (stages, units). The first `given` steps of each stage are already done."""
    return [[given + s for s in optimal_starts(row[given:], budget)] for row in components]


@compiled
def _solve(components: NDArray[np.float64], budget: int) -> NDArray[np.int64]:
    """cost[k][r] = min over l < r of cost[k - 1][l] + (r - l) L_l, in O(B N log N).

    For decreasing L the costs are Monge, so the best l never falls as r grows: solving the
    middle r of a range bounds l on both sides of it.
    """
    n = len(components)
    cost = np.full(n + 1, np.inf)
    cost[0] = 0.0
    best_start = np.zeros((budget, n + 1), np.int32)
    for k in range(budget):
        previous, cost = cost, np.full(n + 1, np.inf)
        last = n - (budget - 1 - k)  # Later blocks need a step each.
        ranges = [(k + 1, last, k, last - 1)]
        while ranges:
            low, high, earliest, latest = ranges.pop()
            end = (low + high) // 2
            best, cheapest = earliest, np.inf
            for start in range(earliest, min(latest, end - 1) + 1):
                candidate = previous[start] + (end - start) * components[start]
                if candidate < cheapest:
                    best, cheapest = start, candidate
            cost[end], best_start[k, end] = cheapest, best
            if low < end:
                ranges.append((low, end - 1, earliest, best))
            if end < high:
                ranges.append((end + 1, high, best, latest))
    starts = np.empty(budget, np.int64)
    end = n
    for k in range(budget - 1, -1, -1):
        end = starts[k] = best_start[k, end]
    return starts
