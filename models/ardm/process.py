"""What the network may see at each step: masks, stages and digits (paper, sections 3 and 3.2).

A rank array gives the step at which each unit is generated, so at step t the known units
are those with rank < t. Depth upscaling repeats that for each base-b digit of the values,
most significant first. Without upscaling there is one stage, whose digit is the whole value.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Process:
    levels: int  # K
    units: int  # N
    absorbing: int  # What a hidden unit reads as, without upscaling.
    branching: int | None = None  # b

    @property
    def radix(self) -> int:
        return self.branching or self.levels

    @property
    def stages(self) -> int:
        stages = 1
        while self.radix**stages < self.levels:  # In integers: log(125) / log(5) exceeds 3.
            stages += 1
        return stages

    @property
    def steps(self) -> int:
        return self.stages * self.units

    def place(self, stage: Tensor) -> Tensor:
        """The place value of each example's digit: (B,) -> (B, 1, 1)."""
        return torch.pow(self.radix, self.stages - 1 - stage)[:, None, None]

    def before(self, x: Tensor, stage: Tensor) -> Tensor:
        """The values with this stage's digit and all later ones set to zero."""
        return x - x % (self.place(stage) * self.radix)

    def digit(self, x: Tensor, stage: Tensor) -> Tensor:
        return x if self.branching is None else x // self.place(stage) % self.radix

    def visible(
        self,
        x: Tensor,  # (B, N, values per unit)
        known: Tensor,  # (B, N) bool
        stage: Tensor,  # (B,)
    ) -> Tensor:
        """The network's input, with nothing left of what is not yet revealed."""
        if self.branching is None:
            return torch.where(known[..., None], x, self.absorbing)
        return torch.where(known[..., None], x - x % self.place(stage), self.before(x, stage))
