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
    """Emits operations on `lanes` numbers at a time. Nothing here checks bounds."""

    def __init__(self, context: Any, builder: Any, scalar: Any, lanes: int) -> None:
        self._context, self.builder, self._lanes, self._scalar = context, builder, lanes, scalar
        self.type = ir.VectorType(scalar, lanes)

    def data(self, array_type: Any, array: Value) -> Value:
        return self._context.make_array(array_type)(self._context, self.builder, array).data

    def offset(self, pointer: Value, index: Value | int, stride: Value | int = 1) -> Value:
        index, stride = (ir.IntType(64)(v) if isinstance(v, int) else v for v in (index, stride))
        return self.builder.gep(pointer, [self.builder.mul(index, stride)])

    def constant(self, value: float) -> Value:
        return ir.Constant(self.type, [value] * self._lanes)

    def splat(self, scalar: Value) -> Value:
        first = self.builder.insert_element(self.constant(0), scalar, ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), self._lanes), [0] * self._lanes)
        return self.builder.shuffle_vector(first, first, zeros)

    def _load(self, pointer: Value, kind: Any) -> Value:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=2)

    def broadcast(self, pointer: Value) -> Value:
        return self.splat(self._load(pointer, self._scalar))

    def load(self, pointer: Value) -> Value:
        return self._load(pointer, self.type)

    def store(self, vector: Value, pointer: Value) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, self.type.as_pointer()), align=2)

    def call(self, name: str, *vectors: Value) -> Value:
        """An LLVM intrinsic such as `fabs`."""
        signature = ir.FunctionType(self.type, [self.type] * len(vectors))
        full_name = f"llvm.{name}.v{self._lanes}{self._scalar.intrinsic_name}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, full_name)
        return self.builder.call(function, vectors)

    def variable(self) -> Value:
        """An accumulator that starts at zero. It ends up in a register."""
        return cgutils.alloca_once_value(self.builder, self.constant(0))

    def accumulate(self, variable: Value, term: Value) -> None:
        add = self.builder.add if isinstance(self._scalar, ir.IntType) else self.builder.fadd
        self.builder.store(add(self.builder.load(variable), term), variable)

    @contextmanager
    def loop(self, count: Value) -> Iterator[Value]:
        with cgutils.for_range(self.builder, count) as loop:
            yield loop.index
