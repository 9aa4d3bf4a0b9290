"""What a policy sees of a run, and what its actions do."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from utils.config import Section
from utils.errors import UserError, suggestion
from utils.training.history import History
from utils.training.knobs import Name
from utils.training.settings import RunConfig

Metric = tuple[Literal["train", "eval"], str]
Factor = Annotated[float, Field(gt=0)]


class Control(Section):
    """It moves by factors: of the value, or with `flip` of 1 minus the value."""

    name: Name = "learning_rate"
    start: float = 1e-3
    bounds: tuple[float, float] = (1e-9, 10)
    flip: bool = False
    start_spread: Annotated[float, Field(ge=1)] = 1  # An episode starts up to this factor off.

    def _turn(self, value: float) -> float:
        return 1 - value if self.flip else value

    @property
    def _limits(self) -> list[float]:
        return sorted(map(self._turn, self.bounds))

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        low, high = self._limits
        if not 0 < low < high or min(self.bounds) < 0:
            what = "below 1" if self.flip else "above 0"
            raise ValueError(f"The bounds of the control {self.name} must differ, and lie {what}.")
        if self.name in ("momentum", "dropout") and max(self.bounds) >= 1:
            raise ValueError(f"The bounds of the control {self.name} must lie below 1.")
        return self

    def moved(self, value: float, factor: float) -> float:
        low, high = self._limits
        return self._turn(min(max(self._turn(value) * factor, low), high))

    def place(self, value: float) -> float:
        """From 0 to 1 between its bounds, on a logarithmic scale."""
        low, high = self._limits
        return math.log(min(max(self._turn(value), low), high) / low) / math.log(high / low)


def require_metric(history: History, mode: str, metric: str) -> None:
    if not history.get(mode, metric):
        hint = suggestion(metric, history.metrics(mode)) if history.metrics(mode) else ""
        raise UserError(f"This run records no {metric} for {mode}. {hint}".strip())


def require_fair(config: RunConfig, metrics: Sequence[Metric]) -> None:
    for mode, metric in metrics:
        if mode == "eval":
            config.require_fair(metric, "A metric of the policy")


class Interface(Section):
    """A policy's inputs and outputs. They travel with it."""

    metrics: tuple[Metric, ...] = (
        ("train", "metrics/accuracy"),
        ("train", "metrics/loss"),
        ("eval", "metrics/accuracy"),
        ("eval", "metrics/loss"),
    )
    range: tuple[float, float] = (0, 10)
    controls: Annotated[tuple[Control, ...], Field(min_length=1)] = (Control(),)
    observe_controls: bool = False
    multipliers: Annotated[tuple[Factor, ...], Field(min_length=1)] = (
        1 / 1.5,
        1 / 1.25,
        1,
        1.25,
        1.5,
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range[0] >= self.range[1] or not self.columns:
            raise ValueError("interface needs a rising range, and a metric or observe_controls.")
        if len({control.name for control in self.controls}) < len(self.controls):
            raise ValueError("interface.controls names a control twice. Keep one of them.")
        return self

    @property
    def columns(self) -> int:
        return len(self.metrics) + self.observe_controls * len(self.controls)

    def observe(self, history: History) -> NDArray[np.float64]:
        """(evaluations, columns)."""
        if not history.modes():
            return np.empty((0, self.columns))
        low, high = self.range
        columns = []
        for mode, metric in self.metrics:
            require_metric(history, mode, metric)
            columns.append(history.values(mode, metric, self.range))
        for control in self.controls if self.observe_controls else ():
            require_metric(history, "train", f"training/{control.name}")
            values = history.values("train", f"training/{control.name}")
            columns.append([low + (high - low) * control.place(value) for value in values])
        if len(lengths := sorted({len(column) for column in columns})) > 1:
            raise UserError(
                f"The observed series have different lengths, {lengths}. A policy needs each one "
                "from the start: use another --workdir."
            )
        return np.array(columns).T

    def act(self, history: History, actions: Sequence[int]) -> dict[str, float]:
        """The controls after one action each, from their last recorded values."""
        values = {}
        for control, action in zip(self.controls, actions, strict=True):
            require_metric(history, "train", f"training/{control.name}")
            last = history.get("train", f"training/{control.name}")[-1][1]
            values[str(control.name)] = control.moved(last, self.multipliers[action])
        return values

    def starts(self, configured: Mapping[str, float] | None = None) -> dict[str, float]:
        """The controls' own start values, or a run's configured ones within their bounds."""
        return {
            control.name: control.moved(configured[control.name], 1)
            if configured
            else control.start
            for control in self.controls
        }
