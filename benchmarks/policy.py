"""The optimal policy for 16,000 steps at budget 50, beside the quadratic programme in NumPy.

python -m benchmarks.policy
"""

import time

import numpy as np
from numpy.typing import NDArray

from models.ardm.policy import decreasing, expected_cost, optimal_starts

STEPS, BUDGET = 16_000, 50


def quadratic_cost(components: NDArray[np.float64], budget: int) -> float:
    """cost[r, k] = min over l < r of cost[l, k - 1] + (r - l) L_l, trying every l."""
    steps = np.arange(len(components))
    cost = np.full((budget + 1, len(components) + 1), np.inf)
    cost[0, 0] = 0
    for end in range(1, len(components) + 1):
        cost[1:, end] = (cost[:-1, :end] + (end - steps[:end]) * components[:end]).min(axis=1)
    return float(cost[-1, -1])


def main() -> None:
    noise = np.random.default_rng(0).normal(1, 0.05, STEPS)
    components = decreasing(noise * (6 + 10 / np.sqrt(1 + np.arange(STEPS) / 20)))
    optimal_starts(components[:100], BUDGET)  # Loads the compiled code.
    start = time.perf_counter()
    ours = expected_cost(components, optimal_starts(components, BUDGET))
    middle = time.perf_counter()
    theirs = quadratic_cost(components, BUDGET)
    quick, slow = middle - start, time.perf_counter() - middle
    print(f"{quick:.3f} s against {slow:.2f} s: {slow / quick:.0f} times as fast.")
    print(f"Costs: {ours:.6f} and {theirs:.6f}.")


if __name__ == "__main__":
    main()
