"""Float64 linear algebra with a fixed order of operations, for the audio predictors.

BLAS would be as quick, but rounds differently from one CPU to the next. Sizes are counted in
blocks of `LANES` values. No multiplication is fused with an addition.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from utils.vector_ir import Value, Vectors

LANES = 8


def _open(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Vectors, list[Value]]:
    v = Vectors(context, builder, ir.DoubleType(), LANES)
    pairs = zip(signature.args, args, strict=True)
    return v, [v.data(t, value) if isinstance(t, types.Array) else value for t, value in pairs]


def _add_lanes(builder: Any, total: Value) -> Value:
    sums = [builder.extract_element(builder.load(total), ir.IntType(32)(i)) for i in range(LANES)]
    while half := len(sums) // 2:
        sums = [builder.fadd(sums[i], sums[half + i]) for i in range(half)]
    return sums[0]


@intrinsic
def dot(_typing: Any, a: Any, b: Any, blocks: Any) -> Any:
    """Each lane sums its own products in order, then the lanes are added as a tree."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        v, (a, b, blocks) = _open(context, builder, signature, args)
        total = v.variable()
        with v.loop(blocks) as j:
            product = builder.fmul(v.load(v.offset(a, j, LANES)), v.load(v.offset(b, j, LANES)))
            v.accumulate(total, product)
        return _add_lanes(builder, total)

    return types.float64(a, b, types.int64), generate


@intrinsic
def add_scaled(_typing: Any, target: Any, source: Any, factor: Any, blocks: Any) -> Any:
    """target += source * factor."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v, (target, source, factor, blocks) = _open(context, builder, signature, args)
        with v.loop(blocks) as j:
            change = builder.fmul(v.load(v.offset(source, j, LANES)), v.splat(factor))
            place = v.offset(target, j, LANES)
            v.store(builder.fadd(v.load(place), change), place)

    return types.void(target, source, types.float64, types.int64), generate


@intrinsic
def apply_matrix(_typing: Any, matrix: Any, x: Any, result: Any, blocks: Any) -> Any:
    """result = x @ matrix, summing the even and the odd rows apart and then together."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v, (matrix, x, result, blocks) = _open(context, builder, signature, args)
        size = builder.mul(blocks, blocks.type(LANES))
        with v.loop(blocks) as j:
            totals = [v.variable(), v.variable()]
            with v.loop(builder.lshr(size, size.type(1))) as pair:
                for parity, total in enumerate(totals):
                    i = builder.add(builder.add(pair, pair), pair.type(parity))
                    row = v.load(v.offset(v.offset(matrix, i, size), j, LANES))
                    product = builder.fmul(row, v.broadcast(v.offset(x, i)))
                    v.accumulate(total, product)
            v.store(builder.fadd(*map(builder.load, totals)), v.offset(result, j, LANES))

    return types.void(matrix, x, result, types.int64), generate


@intrinsic
def update_matrix(_typing: Any, matrix: Any, u: Any, g: Any, blocks: Any) -> Any:
    """matrix[i, j] = (matrix[i, j] - u[i] u[j]) (g[i] g[j]), which stays exactly symmetric."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v, (matrix, u, g, blocks) = _open(context, builder, signature, args)
        size = builder.mul(blocks, blocks.type(LANES))
        with v.loop(blocks) as j:
            u_j, g_j = v.load(v.offset(u, j, LANES)), v.load(v.offset(g, j, LANES))
            with v.loop(size) as i:
                place = v.offset(v.offset(matrix, i, size), j, LANES)
                less = builder.fsub(v.load(place), builder.fmul(v.broadcast(v.offset(u, i)), u_j))
                v.store(builder.fmul(less, builder.fmul(v.broadcast(v.offset(g, i)), g_j)), place)

    return types.void(matrix, u, g, types.int64), generate


@intrinsic
def correlate(_typing: Any, sums: Any, past: Any, new: Any, memory: Any, blocks: Any) -> Any:
    """sums = sums * memory + (past * new + 1e-9). The constant keeps subnormals away."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v, (sums, past, new, memory, blocks) = _open(context, builder, signature, args)
        with v.loop(blocks) as j:
            place = v.offset(sums, j, LANES)
            product = builder.fmul(v.load(v.offset(past, j, LANES)), v.splat(new))
            kept = builder.fmul(v.load(place), v.splat(memory))
            v.store(builder.fadd(kept, builder.fadd(product, v.constant(1e-9))), place)

    return types.void(sums, past, types.float64, types.float64, types.int64), generate


@intrinsic
def peak_sums(_typing: Any, r: Any, past: Any, blocks: Any) -> Any:
    """The sums of r^4 times 1, r past, |past| and r^2. The power picks out r's peaks."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        v, (r, past, blocks) = _open(context, builder, signature, args)
        totals = [v.variable() for _ in range(4)]
        with v.loop(blocks) as j:
            here, earlier = v.load(v.offset(r, j, LANES)), v.load(v.offset(past, j, LANES))
            square = builder.fmul(here, here)
            weight = builder.fmul(square, square)
            factors = (
                v.constant(1.0),
                builder.fmul(here, earlier),
                v.call("fabs", earlier),
                square,
            )
            for total, factor in zip(totals, factors, strict=True):
                v.accumulate(total, builder.fmul(weight, factor))
        sums = [_add_lanes(builder, total) for total in totals]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float64, 4)(r, past, types.int64), generate
