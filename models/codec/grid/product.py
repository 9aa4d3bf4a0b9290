"""Matrix products of 16-bit integers with 32-bit sums, which are the same on every CPU.

Most CPUs multiply two neighbouring pairs of 16-bit numbers and add the products in one
instruction, at twice the rate of float32. So both operands are stored in pairs along the axis that
is summed. No library does this for tiny matrices that compiled code passes a row at a time.
Operands are offsets into two flat arrays: `halves` of int16 and `sums` of int32.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from models.networks.image_features import LIMIT
from utils.jit import inner
from utils.vector_ir import Value, Vectors

Halves = NDArray[np.int16]
Sums = NDArray[np.int32]

WEIGHT_BITS = 8
WEIGHT_UNIT = 1 << WEIGHT_BITS
GRADIENT_LIMIT = 255
COLUMNS = 16  # Widths are multiples of this,
ROWS = 8  # and every matrix has this many spare rows.
# What becomes of the results: the first two go to `sums`, the others to `halves`.
STORE, ACCUMULATE, ACTIVATE, PROPAGATE = range(4)
# Eight accumulators of 16 sums fit in the registers only with AVX-512.
_WIDE = config.CPU_NAME is None and "+avx512f" in binding.get_host_cpu_features().flatten()
_TILE_ROWS = 8 if _WIDE else 4
_HALF, _WORD = ir.IntType(16), ir.IntType(32)


def _pair_products(builder: Any, left: Value, right: Value) -> Value:
    """Each word holds two halves. LLVM knows this pattern as one instruction."""
    pairs, wide = (ir.VectorType(scalar, 2 * COLUMNS) for scalar in (_HALF, _WORD))
    products = builder.mul(*(builder.sext(builder.bitcast(v, pairs), wide) for v in (left, right)))
    lanes = (ir.Constant(left.type, list(range(first, 2 * COLUMNS, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, each) for each in lanes))


def _finish(
    v: Vectors, narrow: Vectors, total: Value, targets: list[Value], mode: Value, gate: Value
) -> None:
    builder, (half, word) = v.builder, targets

    def when(wanted: int) -> Any:
        return builder.if_then(builder.icmp_signed("==", mode, mode.type(wanted)))

    def rounded(low: int, high: int) -> Value:
        steps = builder.add(total, v.constant(WEIGHT_UNIT // 2))
        steps = builder.ashr(steps, v.constant(WEIGHT_BITS))
        clipped = v.call("smin", v.call("smax", steps, v.constant(low)), v.constant(high))
        return builder.trunc(clipped, narrow.type)

    with when(STORE):
        v.store(total, word)
    with when(ACCUMULATE):
        v.store(builder.add(v.load(word), total), word)
    with when(ACTIVATE):
        narrow.store(rounded(0, LIMIT), half)
    with when(PROPAGATE):
        # No gradient passes a saturated unit: learning diverges if it does.
        activation = narrow.load(narrow.offset(half, gate))
        live = builder.and_(
            builder.icmp_signed(">", activation, narrow.constant(0)),
            builder.icmp_signed("<", activation, narrow.constant(LIMIT)),
        )
        gradient = rounded(-GRADIENT_LIMIT, GRADIENT_LIMIT)
        narrow.store(builder.select(live, gradient, narrow.constant(0)), half)


def _tile(rows: int) -> Any:
    """`COLUMNS` results in each of so many rows."""

    @intrinsic
    def tile(_typing: Any, halves: Any, sums: Any, places: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            v, narrow = (Vectors(context, builder, scalar, COLUMNS) for scalar in (_WORD, _HALF))
            bases = [v.data(signature.args[i], args[i]) for i in range(2)]
            a, a_row, a_step, b, b_step, c, c_row, pairs, mode, gate = (
                builder.extract_value(args[2], i) for i in range(10)
            )
            totals = [v.variable() for _ in range(rows)]
            with v.loop(pairs) as k:
                right = v.load(v.offset(v.offset(bases[0], b), k, b_step))
                for r, total in enumerate(totals):
                    row = v.offset(v.offset(bases[0], a), r, a_row)
                    left = v.broadcast(v.offset(row, k, a_step))
                    v.accumulate(total, _pair_products(builder, left, right))
            for r, total in enumerate(totals):
                targets = [v.offset(v.offset(base, c), r, c_row) for base in bases]
                _finish(v, narrow, builder.load(total), targets, mode, gate)

        return types.void(halves, sums, types.UniTuple(types.int64, 10)), generate

    return tile


_one_row, _several_rows = _tile(1), _tile(_TILE_ROWS)


@inner
def multiply(
    halves: Halves,
    sums: Sums,
    a: tuple[int, int, int],  # Offset, row stride, and stride from pair to pair.
    b: tuple[int, int],  # Offset of (pairs, columns, 2), and stride from pair to pair.
    c: tuple[int, int],  # Offset and row stride.
    shape: tuple[int, int, int],  # Rows, columns and depth.
    mode: int,
    gate: int,  # For PROPAGATE: the distance from each result to its activation.
) -> None:
    """c = a @ b, modulo 2^32. Up to `ROWS - 1` rows past the last are overwritten too."""
    rows, columns, pairs = shape[0], shape[1], shape[2] // 2
    for j in range(0, columns, COLUMNS):
        right = b[0] + 2 * j
        if rows == 1:
            _one_row(halves, sums, (a[0], 0, a[2], right, b[1], c[0] + j, 0, pairs, mode, gate))
            continue
        for i in range(0, rows, _TILE_ROWS):
            left, target = a[0] + i * a[1], c[0] + i * c[1] + j
            places = (left, a[1], a[2], right, b[1], target, c[1], pairs, mode, gate)
            _several_rows(halves, sums, places)


@intrinsic
def interleave(_typing: Any, halves: Any, places: Any) -> Any:
    """Pair `COLUMNS` halves of two rows: (first, second, target). numba would do it one by one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row, both = (Vectors(context, builder, _HALF, n * COLUMNS) for n in (1, 2))
        base = row.data(signature.args[0], args[0])
        first, second, target = (
            row.offset(base, builder.extract_value(args[1], i)) for i in range(3)
        )
        lanes = [j + side for j in range(COLUMNS) for side in (0, COLUMNS)]
        order = ir.Constant(ir.VectorType(_WORD, len(lanes)), lanes)
        both.store(builder.shuffle_vector(row.load(first), row.load(second), order), target)

    return types.void(halves, types.UniTuple(types.int64, 3)), generate
