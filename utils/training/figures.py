"""A step's figures as one tensor, so that processes can share them and the host need not wait."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from utils.training.distributed import World
from utils.training.task import Outcome
from utils.training.totals import Totals


@dataclass
class Figures:
    """Each process has a row: a total and a count for each name, the loss first, then records."""

    table: Tensor
    names: list[str]
    records: dict[str, type[int | float]]
    shares: list[int]  # The examples of each process.

    @classmethod
    @torch.no_grad()
    def gather(cls, outcomes: Sequence[Outcome], batch_size: int, world: World) -> "Figures":
        """`outcomes` are this process's micro-batches."""
        device, shares = outcomes[0].loss[0].device, world.shares(batch_size)
        dtype = torch.float32 if device.type == "mps" else torch.float64

        def scalar(value: Tensor | float) -> Tensor:
            if isinstance(value, Tensor):
                return value.to(dtype)
            return torch.full((), value, dtype=dtype, device=device)

        ratios = [{"loss": outcome.loss, **outcome.metrics} for outcome in outcomes]
        sums = [torch.stack([scalar(v) for pair in each.values() for v in pair]) for each in ratios]
        parts, kinds = [sum(sums[1:], sums[0])], dict[str, type[int | float]]()
        for name in outcomes[0].records:
            rows = torch.cat([outcome.records[name] for outcome in outcomes])
            kinds[name] = float if rows.is_floating_point() else int
            parts.append(F.pad(rows.to(dtype), (0, max(shares) - len(rows))))
        return cls(world.stack(torch.cat(parts)), list(ratios[0]), kinds, shares)

    def read(self) -> tuple[Totals, dict[str, list[Any]]]:
        """Waits for the device."""
        totals, records = Totals(), dict[str, list[Any]]({name: [] for name in self.records})
        for row, share in zip(self.table.tolist(), self.shares, strict=True):
            totals.add({name: (row[2 * i], row[2 * i + 1]) for i, name in enumerate(self.names)})
            for i, (name, kind) in enumerate(self.records.items()):
                start = 2 * len(self.names) + i * max(self.shares)
                records[name] += map(kind, row[start : start + share])
        return totals, records


@dataclass
class Gradient:
    """What the processes found on one global batch. The gradient itself is on the model."""

    figures: Figures
    norm: Tensor  # Before clipping.
    is_finite: Tensor
