"""exp and the sigmoid from tables, since no two platforms agree on their last bit."""

from decimal import Context, Decimal

import numpy as np
from numpy.typing import NDArray

from utils.jit import inlined

LOG_GRID = 256  # Logits and log-scales are integers in units of 1 / LOG_GRID.
_EXP_RANGE = 32
_SIGMOID_RANGE, _SIGMOID_GRID = 24, 64


def _falling_exponentials() -> NDArray[np.float64]:
    """exp(-i / LOG_GRID), by repeated multiplication in 128-bit fixed point."""
    context = Context(prec=60)
    ratio = int(context.multiply(context.exp(context.divide(-1, LOG_GRID)), Decimal(1 << 128)))
    value, table = 1 << 128, []
    for _ in range(_EXP_RANGE * LOG_GRID + 1):
        table.append(value / (1 << 128))
        value = value * ratio >> 128
    return np.array(table)


_EXP = _falling_exponentials()
_TAIL = _EXP[: _SIGMOID_RANGE * LOG_GRID + 1 : LOG_GRID // _SIGMOID_GRID]
_SIGMOID = np.concatenate([(_TAIL / (1 + _TAIL))[:0:-1], 1 / (1 + _TAIL), 1 / (1 + _TAIL[-1:])])


@inlined
def exp(grid_steps: int) -> float:
    """exp(grid_steps / LOG_GRID), saturating at exp(32) and exp(-32)."""
    value: float = _EXP[np.uint64(min(abs(grid_steps), _EXP_RANGE * LOG_GRID))]
    return 1.0 / value if grid_steps > 0 else value


@inlined
def sigmoid(x: float) -> float:
    """Interpolated linearly. It never decreases, so no value gets a negative frequency."""
    centre = float(_SIGMOID_RANGE * _SIGMOID_GRID)
    place = min(max(x * _SIGMOID_GRID + centre, 0.0), 2 * centre)
    index = np.int32(place)
    below, above = _SIGMOID[np.uint32(index)], _SIGMOID[np.uint32(index + 1)]
    return below + (place - index) * (above - below)  # type: ignore[no-any-return]
