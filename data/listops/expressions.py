"""ListOps expressions (Nangia and Bowman, 2018), drawn as Long Range Arena draws them."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from utils.config import Natural, Positive, Section
from utils.errors import UserError
from utils.jit import compiled
from utils.randomness import generator

SYMBOLS = ("", *"0123456789", "[MIN", "[MAX", "[MED", "[SM", "]")  # 0 is padding.
MIN, MAX, MED, SUM, CLOSE = range(11, 16)
_OPERATOR_CHANCE = 0.25
_PATIENCE = 1_000_000  # Draws in a row without a new expression.


class Expression(NamedTuple):
    tokens: bytes
    label: int


class GeneratorConfig(Section):
    """Lengths lie strictly between the two limits."""

    min_length: Natural = 500
    max_length: Annotated[Positive, Field(le=20_000)] = 2000
    max_depth: Annotated[Positive, Field(le=100)] = 10
    max_arguments: Annotated[Positive, Field(ge=2, le=100)] = 10
    train: Annotated[Positive, Field(le=10_000_000)] = 96_000
    validation: Annotated[Positive, Field(le=10_000_000)] = 2000
    test: Annotated[Positive, Field(le=10_000_000)] = 2000
    seed: Natural = 0

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.min_length + 1 >= self.max_length:
            raise ValueError("No length lies between min_length and max_length. Move them apart.")
        return self


@compiled
def _apply(operator: int, arguments: NDArray[np.int64]) -> int:
    if operator == MED:
        ordered = np.sort(arguments)
        return int(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) // 2
    if operator == SUM:
        return int(arguments.sum() % 10)
    return int(arguments.min() if operator == MIN else arguments.max())


@compiled
def _draw(
    rng: np.random.Generator, tokens: NDArray[np.uint8], max_depth: int, max_arguments: int
) -> tuple[int, int]:
    """Write a tree into `tokens`, and return its length and value. Length 0 if it overflows."""
    open_nodes = np.empty((max_depth, 3), np.int64)  # Operator, arguments wanted, arguments had.
    arguments = np.empty((max_depth, max_arguments), np.int64)
    length = depth = 0
    while length + depth < len(tokens):
        if depth + 1 < max_depth and rng.random() < _OPERATOR_CHANCE:
            tokens[length] = MIN + int(4 * rng.random())
            wanted = 2 + int((max_arguments - 1) * rng.random())
            open_nodes[depth] = np.int64(tokens[length]), wanted, 0
            length, depth = length + 1, depth + 1
            continue
        value = int(10 * rng.random())
        tokens[length] = value + 1
        length += 1
        while depth:
            node = open_nodes[depth - 1]
            arguments[depth - 1, node[2]] = value
            node[2] += 1
            if node[2] < node[1]:
                break
            value, tokens[length] = _apply(node[0], arguments[depth - 1, : node[1]]), CLOSE
            length, depth = length + 1, depth - 1
        if not depth:
            return length, value
    return 0, 0


@compiled
def _draw_long(
    rng: np.random.Generator, tokens: NDArray[np.uint8], shortest: int, depth: int, arguments: int
) -> tuple[int, int, int]:
    """Also returns the number of draws that it took."""
    for draws in range(1, _PATIENCE + 1):
        length, value = _draw(rng, tokens, depth, arguments)
        if length >= shortest:
            return length, value, draws
    return 0, 0, _PATIENCE


def generate(config: GeneratorConfig) -> Iterator[tuple[str, Expression]]:
    """Distinct expressions with their splits. The held-out ones do not depend on `train`."""
    rng, tokens = generator(config.seed, "listops"), np.empty(config.max_length - 1, np.uint8)
    limits = (config.min_length + 1, config.max_depth, config.max_arguments)
    seen = {b""}
    for split in ("test", "validation", "train"):
        for _ in range(getattr(config, split)):
            drawn, wasted = b"", 0
            while drawn in seen:
                if wasted >= _PATIENCE:
                    raise UserError(
                        f"Only {len(seen) - 1:,} distinct expressions of these lengths turned up. "
                        "Ask for fewer, or allow other lengths or more depth."
                    )
                length, value, draws = _draw_long(rng, tokens, *limits)
                drawn, wasted = tokens[:length].tobytes(), wasted + draws
            seen.add(drawn)
            yield split, Expression(drawn, value)
