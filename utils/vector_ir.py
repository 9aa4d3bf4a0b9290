"""Writing SIMD code for numba in LLVM's portable vector types.

LLVM lowers a vector to whatever the CPU has, so the same source gives the same bits on all.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

Value = Any  # llvmlite has no type annotations.


class Vectors:
    """Emits operations on `lanes` floats at a time. Nothing here checks bounds."""

    def __init__(self, context: Any, builder: Any, bits: int, lanes: int) -> None:
        self._context, self.builder, self.lanes, self._bits = context, builder, lanes, bits
        self._scalar = ir.FloatType() if bits == 32 else ir.DoubleType()
        self._type = ir.VectorType(self._scalar, lanes)

    def data(self, array_type: Any, array: Value) -> Value:
        return self._context.make_array(array_type)(self._context, self.builder, array).data

    def offset(self, pointer: Value, index: Value | int, stride: Value | int = 1) -> Value:
        index, stride = (ir.IntType(64)(v) if isinstance(v, int) else v for v in (index, stride))
        return self.builder.gep(pointer, [self.builder.mul(index, stride)])

    def constant(self, value: float) -> Value:
        return ir.Constant(self._type, [value] * self.lanes)

    def splat(self, scalar: Value) -> Value:
        first = self.builder.insert_element(self.constant(0.0), scalar, ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), self.lanes), [0] * self.lanes)
        return self.builder.shuffle_vector(first, first, zeros)

    def broadcast(self, pointer: Value) -> Value:
        return self.splat(self.builder.load(pointer))

    def load(self, pointer: Value) -> Value:
        return self.builder.load(self.builder.bitcast(pointer, self._type.as_pointer()), align=4)

    def store(self, vector: Value, pointer: Value) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, self._type.as_pointer()), align=4)

    def call(self, name: str, *vectors: Value) -> Value:
        """An LLVM intrinsic such as `floor`."""
        signature = ir.FunctionType(self._type, [self._type] * len(vectors))
        full_name = f"llvm.{name}.v{self.lanes}f{self._bits}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, full_name)
        return self.builder.call(function, vectors)

    def clip(self, vector: Value, low: float, high: float) -> Value:
        for relation, bound in (("<", self.constant(low)), (">", self.constant(high))):
            beyond = self.builder.fcmp_ordered(relation, vector, bound)
            vector = self.builder.select(beyond, bound, vector)
        return vector

    def variable(self) -> Value:
        """An accumulator that starts at zero. It ends up in a register."""
        return cgutils.alloca_once_value(self.builder, self.constant(0.0))

    @contextmanager
    def loop(self, count: Value) -> Iterator[Value]:
        with cgutils.for_range(self.builder, count) as loop:
            yield loop.index
