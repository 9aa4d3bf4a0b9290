"""An ARDM: a process, a network and a head."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.ardm.heads import (
    AnchoredRgb,
    CoupledRgb,
    DataDigits,
    DirectDigits,
    Head,
    Logistic,
    Softmax,
)
from models.ardm.policy import Policy, check_budget
from models.ardm.process import Process
from models.ardm.settings import ModelConfig
from models.networks.settings import Ports
from utils.errors import UserError
from utils.space import Space

DEFAULT_BUDGET = 50
MAX_LOGITS = 4096


def _build_head(config: ModelConfig, process: Process, space: Space) -> Head:
    name, components = config.head.name, config.head.components
    placed = config.network.places_mixture
    if placed and name != "logistic" and (config.network.name, name) != ("kriging", "coupled_rgb"):
        raise UserError(f"The {config.network.name} network needs model.head.name=logistic.")
    if name != "softmax" and (config.upscale or space.kind == "text"):
        what = "Upscaling" if config.upscale else "Text"
        raise UserError(f"{what} has no order for a {name} head. Set model.head.name=softmax.")
    if name == "logistic":
        return Logistic(space.levels, components, spread=not placed)
    if name == "coupled_rgb":
        if space.channels != 3:
            raise UserError(
                f"The coupled_rgb head needs 3 channels, but the data has {space.channels}. "
                "Set model.head.name=logistic."
            )
        return (AnchoredRgb if placed else CoupledRgb)(space.levels, components)
    head: Head = Softmax(space.levels)
    if config.upscale:
        head = (DirectDigits if config.upscale.parametrisation == "direct" else DataDigits)(process)
    if head.outputs > MAX_LOGITS:
        raise UserError(
            f"A softmax head with {head.outputs:,} logits per value is over the limit of "
            f"{MAX_LOGITS:,}. Set model.head.name=logistic, or upscale in the direct form."
        )
    return head


class Ardm(nn.Module):
    """Examples are (B, N, unit size) int64: the space's array, flattened into units."""

    def __init__(self, config: ModelConfig, space: Space) -> None:
        super().__init__()
        self.config, self.space = config, space
        self.unit_size = 3 if config.head.name == "coupled_rgb" else 1
        self.process = Process(
            space.levels,
            units=space.dims // self.unit_size,
            absorbing=space.levels if space.kind == "text" else space.levels // 2,
            branching=config.upscale.branching if config.upscale else None,
        )
        self.head = _build_head(config, self.process, space)
        self._units_per_position = space.channels // self.unit_size
        self.fixed_order = config.order == "left_to_right"
        # A causal network reads only earlier units, so one call can score them all.
        self.causal = self.fixed_order and not config.upscale and config.network.can_be_causal
        self.network = config.network.build(
            Ports(
                space,
                mask_channels=space.channels + (self.process.stages if config.upscale else 0),
                outputs=self._units_per_position * self.head.outputs,
                causal=self.causal,
                whole_pixels=self.unit_size > 1,
            )
        )

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def examples_per_call(self) -> int:
        """A batch size for inference: small enough for a CPU's cache, large enough for a GPU."""
        return max(1, (1 << 13 if self.device.type == "cpu" else 1 << 17) // self.space.positions)

    def examples_per_walk(self, policy: Policy) -> int:
        """A local network pays only for a block's positions, so a traversal can take more."""
        if not self.config.network.is_local:
            return self.examples_per_call
        units = self.process.units
        largest = max(b - a for starts in policy for a, b in pairwise([*starts, units]))
        return self.examples_per_call * min(8, units // largest)

    def resolve_budget(self, budget: int | None) -> int:
        """The network calls per stage to use, given what `--budget` asked for."""
        units = self.process.units
        if budget is None:
            return units if self.fixed_order else min(DEFAULT_BUDGET, units)
        if self.fixed_order and budget != units:
            raise UserError("A left-to-right model takes one call per unit. Leave out --budget.")
        check_budget(budget, units)
        return budget

    def as_units(self, arrays: Tensor) -> Tensor:
        return arrays.reshape(len(arrays), self.process.units, self.unit_size).long()

    def forward(
        self,
        x: Tensor,  # (B, N, unit size); hidden values may be anything
        known: Tensor,  # (B, N) bool
        stage: Tensor,  # (B,)
        t: Tensor,  # (B,) the number of known units
        units: Tensor | None = None,  # (B, n) where to predict; by default everywhere
    ) -> Tensor:  # (B, n, head outputs)
        process, shape = self.process, (len(x), *self.space.shape)
        dtype = next(self.parameters()).dtype
        mask = known[..., None].expand_as(x).reshape(shape).to(dtype)
        if process.branching:
            flags = F.one_hot(stage, process.stages).to(dtype)
            flags = flags.view(len(x), *[1] * (len(shape) - 2), -1).expand(*shape[:-1], -1)
            mask = torch.cat([mask, flags], dim=-1)
        time = (stage * process.units + t).to(dtype) / process.steps
        visible = process.visible(x, known, stage).view(shape)
        per = self._units_per_position
        if units is not None and units.shape[1] < self.space.positions:
            outputs = self._call(visible, mask, time, units // per).unflatten(-1, (per, -1))
            if per > 1:
                outputs = outputs.take_along_dim((units % per)[..., None, None], dim=2)
            outputs = outputs.squeeze(2)
        else:
            outputs = self._call(visible, mask, time, None).reshape(len(x), process.units, -1)
            if units is not None:
                outputs = outputs.take_along_dim(units[..., None], dim=1)
        result: Tensor = outputs.to(dtype)  # bfloat16 keeps too few digits for a reported bound.
        return result

    def _call(self, x: Tensor, mask: Tensor, time: Tensor, at: Tensor | None) -> Tensor:
        """A user's network with its axes mixed up would otherwise train, on nonsense."""
        outputs: Tensor = self.network(x, mask, time, at)
        positions = self.space.positions if at is None else at.shape[1]
        if outputs.shape != (
            wanted := (len(x), positions, self._units_per_position * self.head.outputs)
        ):
            raise UserError(
                f"The network {self.config.network.name} returned the shape {tuple(outputs.shape)}."
                f" It must be (B, positions asked for, ports.outputs), here {wanted}."
            )
        return outputs

    def log_prob(self, outputs: Tensor, x: Tensor, stage: Tensor) -> Tensor:
        """Nats of this stage's digits of the units `x`, which `outputs` predicts: (B, n)."""
        digits = self.process.digit(x, stage)
        members = [
            self.head.distribution(outputs, x, stage, member).log_prob(digits[..., member])
            for member in range(self.unit_size)
        ]
        return sum(members[1:], members[0])
