"""Associative domain adaptation (Haeusser et al., ICCV 2017).

A walker steps from a source embedding to a similar target one and back. It should return to its
own class, and every target should be visited.
"""

import math

import torch
from torch import Tensor

from utils.config import Natural, NonNegative, Positive, Section

_EPS = 1e-8


class AssociationConfig(Section):
    walker_weight: NonNegative = 1.0
    visit_weight: NonNegative = 0.5
    delay: Natural = 1000
    growth: Positive = 1000

    def strength(self, t: Tensor) -> Tensor:
        return ((t - self.delay) / self.growth).clamp(0, 1)


def walker_and_visit(source: Tensor, labels: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """`source` is (n, d) with `labels` (n,), and `target` is (m, d)."""
    with torch.autocast(source.device.type, enabled=False):
        similarity = source @ target.T / math.sqrt(source.shape[1])
        there, back = similarity.softmax(dim=1), similarity.T.softmax(dim=1)
        same = (labels[:, None] == labels).to(there.dtype)
        wanted = same / same.sum(dim=1, keepdim=True)
        walker = -(wanted * (_EPS + there @ back).log()).sum(dim=1).mean()
        return walker, -(_EPS + there.mean(dim=0)).log().mean()
