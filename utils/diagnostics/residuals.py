"""The tag by which the debugger finds a network's residual sums."""

from torch import Tensor, nn


class ResidualSum(nn.Module):
    def forward(self, x: Tensor, change: Tensor) -> Tensor:
        return x + change
