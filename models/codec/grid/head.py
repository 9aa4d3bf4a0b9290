"""From a row of the integer network to a mixture, and from the coded value back to a gradient."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from models.codec.grid.product import GRADIENT_LIMIT, WEIGHT_UNIT, Halves, Sums
from models.codec.mixture import MEAN, SLOPE, WEIGHT, Alphabet, Mixture, edge, index_of, normalise
from models.codec.tables import LOG_GRID, exp, sigmoid
from models.networks.image_features import LOG_SCALE_RANGE, UNIT
from utils.jit import inlined

_OUTPUT_UNIT = UNIT * WEIGHT_UNIT
_PER_LOG_STEP = _OUTPUT_UNIT // LOG_GRID
_NARROWEST, _WIDEST = (LOG_GRID * bound for bound in LOG_SCALE_RANGE)
_GRADIENT_UNIT = 32
SCRATCH_ROWS = 6  # A mixture's three, and three for its gradient.
USUAL_COMPONENTS = 3


@intrinsic
def usual_scratch(_typing: Any) -> Any:
    """Room on the stack. Knowing its size, the compiler unrolls every loop and uses registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(signature.return_type)(context, builder)
        data = cgutils.alloca_once(builder, ir.DoubleType(), SCRATCH_ROWS * USUAL_COMPONENTS)
        shape = [cgutils.intp_t(n) for n in (SCRATCH_ROWS, USUAL_COMPONENTS)]
        strides = [cgutils.intp_t(8 * n) for n in (USUAL_COMPONENTS, 1)]
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=8, meminfo=None
        )
        return array._getvalue()

    return types.float64[:, ::1](), generate


@inlined
def _log_steps(output: int) -> int:
    return (output + _PER_LOG_STEP // 2) // _PER_LOG_STEP


@inlined
def _log_scale(outputs: Sums, count: int, k: int) -> int:
    return _log_steps(outputs[2 * count + k]) - k * LOG_GRID // 2


@inlined
def read_mixture(outputs: Sums, centre: float, spread: float, mixture: Mixture) -> None:
    count, scale = mixture.shape[1], 1.0 / spread
    for k in range(count):
        log_scale = min(max(_log_scale(outputs, count, k), _NARROWEST), _WIDEST)
        mixture[WEIGHT, k] = _log_steps(outputs[k])
        mixture[MEAN, k] = centre + spread * (outputs[count + k] * (1.0 / _OUTPUT_UNIT))
        mixture[SLOPE, k] = exp(-log_scale) * scale
    normalise(mixture)


@inlined
def _on_grid(gradient: float) -> int:
    return math.floor(min(max(gradient * _GRADIENT_UNIT, -GRADIENT_LIMIT), GRADIENT_LIMIT) + 0.5)


@inlined
def write_gradient(
    outputs: Sums, mixture: Mixture, spread: float, alphabet: Alphabet, value: int, into: Halves
) -> None:
    """The gradient of -log P(value) with respect to the outputs."""
    count, index = mixture.shape[1], index_of(alphabet, value)
    low, high = edge(alphabet, index), edge(alphabet, index + 1)
    total = 1e-30
    for k in range(count):
        a = min(max((high - mixture[MEAN, k]) * mixture[SLOPE, k], -24.0), 24.0)
        z = min(max((low - mixture[MEAN, k]) * mixture[SLOPE, k], -24.0), 24.0)
        above, below, weight = sigmoid(a), sigmoid(z), mixture[WEIGHT, k]
        slope_above, slope_below = above * (1 - above), below * (1 - below)
        mixture[3, k] = weight * (above - below)
        mixture[4, k] = weight * (slope_above - slope_below) * mixture[SLOPE, k] * spread
        mixture[5, k] = weight * (a * slope_above - z * slope_below)
        total += mixture[3, k]
    share = 1.0 / total
    for k in range(count):
        into[k] = _on_grid(mixture[WEIGHT, k] - mixture[3, k] * share)
        into[count + k] = _on_grid(mixture[4, k] * share)
        # A value beyond every component's table still has to widen them.
        widen = _on_grid(mixture[5, k] * share if total > 1e-10 else -4.0)
        log_scale = _log_scale(outputs, count, k)
        pinned = log_scale <= _NARROWEST if widen > 0 else log_scale >= _WIDEST
        into[2 * count + k] = 0 if pinned else widen
