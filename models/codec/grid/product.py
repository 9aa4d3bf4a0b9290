"""Matrix products of integer-valued float32, which are exact whatever the CPU does.

While every sum of magnitudes stays below 2^24, no addition rounds, so neither the order of
the additions nor fusing them with the multiplications can change a result. BLAS would do as
well on large matrices, but these are tiny, and are called a row at a time from compiled code.

All operands are offsets into one flat array.
"""

from typing import Any

from llvmlite import binding
from numba import config, types
from numba.extending import intrinsic

from models.networks.image_features import LIMIT, Floats
from utils.jit import inner
from utils.vector_ir import Vectors

EXACT_BELOW = 1 << 24
WEIGHT_UNIT = 256
GRADIENT_LIMIT = 255
COLUMNS = 16  # Widths are multiples of this,
ROWS = 8  # depths of this, and every matrix has this many spare rows.

# What happens to the sums on their way to memory.
STORE, ACCUMULATE, ACTIVATE, PROPAGATE = range(4)

# Eight accumulators of 16 floats fit in the registers only with AVX-512.
_WIDE = config.CPU_NAME is None and "+avx512f" in binding.get_host_cpu_features().flatten()
_TILE_ROWS = 8 if _WIDE else 4


def _finish(v: Vectors, total: Any, target: Any, mode: Any, gate: Any) -> None:
    builder = v.builder

    def when(wanted: int) -> Any:
        return builder.if_then(builder.icmp_signed("==", mode, mode.type(wanted)))

    def rounded() -> Any:
        scaled = builder.fmul(total, v.constant(1 / WEIGHT_UNIT))
        return v.call("floor", builder.fadd(scaled, v.constant(0.5)))

    with when(STORE):
        v.store(total, target)
    with when(ACCUMULATE):
        v.store(builder.fadd(v.load(target), total), target)
    with when(ACTIVATE):
        v.store(v.clip(rounded(), 0, LIMIT), target)
    with when(PROPAGATE):
        # No gradient passes a saturated unit: learning diverges if it does.
        activation = v.load(v.offset(target, gate))
        live = builder.and_(
            builder.fcmp_ordered(">", activation, v.constant(0)),
            builder.fcmp_ordered("<", activation, v.constant(LIMIT)),
        )
        gradient = v.clip(rounded(), -GRADIENT_LIMIT, GRADIENT_LIMIT)
        v.store(builder.select(live, gradient, v.constant(0)), target)


def _tile(single_row: bool) -> Any:
    """16 columns of several rows; or of one row, whose sum is split to hide latency."""

    @intrinsic
    def tile(_typing: Any, memory: Any, places: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            v = Vectors(context, builder, 32, COLUMNS)
            base = v.data(signature.args[0], args[0])
            a, a_row, a_step, b, b_row, c, c_row, depth, mode, gate = (
                builder.extract_value(args[1], i) for i in range(10)
            )
            totals = [v.variable() for _ in range(_TILE_ROWS)]
            group = depth.type(_TILE_ROWS if single_row else 1)
            with v.loop(builder.udiv(depth, group)) as index:
                for r, total in enumerate(totals):
                    k = builder.add(builder.mul(index, group), index.type(r if single_row else 0))
                    row = v.offset(v.offset(base, a), 0 if single_row else r, a_row)
                    left = v.broadcast(v.offset(row, k, a_step))
                    right = v.load(v.offset(v.offset(base, b), k, b_row))
                    builder.store(v.call("fmuladd", left, right, builder.load(total)), total)
            sums = [builder.load(total) for total in totals]
            while single_row and len(sums) > 1:
                sums = [*sums[2:], builder.fadd(sums[0], sums[1])]
            for r, total in enumerate(sums):
                _finish(v, total, v.offset(v.offset(base, c), r, c_row), mode, gate)

        return types.void(memory, types.UniTuple(types.int64, 10)), generate

    return tile


_one_row, _several_rows = _tile(True), _tile(False)


@inner
def multiply(
    memory: Floats,
    a: tuple[int, int, int],  # offset, row stride, column stride
    b: int,  # offset of a dense (depth, columns) matrix, unless `b_row` says otherwise
    b_row: int,
    c: tuple[int, int],  # offset, row stride
    shape: tuple[int, int, int],  # rows, columns, depth
    mode: int,
    gate: int,  # For PROPAGATE: the distance from each result to its activation.
) -> None:
    """c = a @ b. Up to `ROWS - 1` rows past the last are overwritten too."""
    rows, columns, depth = shape
    for j in range(0, columns, COLUMNS):
        if rows == 1:
            _one_row(memory, (a[0], 0, a[2], b + j, b_row, c[0] + j, 0, depth, mode, gate))
            continue
        for i in range(0, rows, _TILE_ROWS):
            left, target = a[0] + i * a[1], c[0] + i * c[1] + j
            _several_rows(memory, (left, a[1], a[2], b + j, b_row, target, c[1], depth, mode, gate))
