"""The training loss on fixed batches, as a function of one flat vector of parameters."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from utils.randomness import derive_seed
from utils.training.loader import micro_batches, to_device
from utils.training.task import Batch, Outcome


def _flat(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


class Landscape:
    """Works on a copy of the objective, in training mode, so it cannot disturb the original."""

    def __init__(
        self,
        objective: nn.Module,
        batches: Sequence[Batch],
        seed: int = 0,
        micro_batch_size: int | None = None,
    ) -> None:
        self.objective = copy.deepcopy(objective).train()
        self.parameters = {n: p for n, p in self.objective.named_parameters() if p.requires_grad}
        self._tensors: list[Tensor] = list(self.parameters.values())
        self.point = _flat(self._tensors).detach()
        self._batches, self._seed, self._size = batches, seed, micro_batch_size

    def split(self, vector: Tensor) -> list[Tensor]:
        """A flat vector in the shapes of the parameters."""
        parts = vector.split([tensor.numel() for tensor in self._tensors])
        return [part.view(tensor.shape) for part, tensor in zip(parts, self._tensors, strict=True)]

    @contextmanager
    def _fixed_randomness(self, *purpose: int) -> Iterator[None]:
        device, seed = self.point.device, derive_seed(self._seed, "diagnostics", *purpose)
        on_cpu = device.type == "cpu"
        with torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
            (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
            yield

    def _pieces(self, number: int) -> Iterator[tuple[Tensor, float]]:
        """The loss's total and count on each micro-batch of a batch."""
        batch = self._batches[number]
        pieces = micro_batches(batch, self._size, self.objective) if self._size else [batch]
        for index, piece in enumerate(pieces):
            # The fused attention kernels have no second derivative.
            with self._fixed_randomness(number, index), sdpa_kernel(SDPBackend.MATH):
                outcome: Outcome = self.objective(to_device(piece, self.point.device))
            yield outcome.loss[0], float(outcome.loss[1])

    def _derivative(self, scalar: Tensor, again: bool = False) -> Tensor:
        if not scalar.requires_grad:
            return torch.zeros_like(self.point)
        grads = torch.autograd.grad(
            scalar, self._tensors, create_graph=again, materialize_grads=True
        )
        return _flat(grads)

    @torch.enable_grad()
    def _batch_derivative(self, number: int, direction: Tensor | None = None) -> Tensor:
        """The gradient, or with a direction the Hessian times that."""
        total, count = torch.zeros_like(self.point), 0.0
        for loss, rows in self._pieces(number):
            found = self._derivative(loss, again=direction is not None)
            total += found if direction is None else self._derivative(found @ direction)
            count += rows
        return total / count

    @cached_property
    def gradients(self) -> Tensor:
        """(batches, parameters)."""
        return torch.stack([self._batch_derivative(n) for n in range(len(self._batches))])

    def hessian_times(self, vector: Tensor) -> Tensor:
        total = torch.zeros_like(vector)
        for number in range(len(self._batches)):
            total += self._batch_derivative(number, vector)
        return total / len(self._batches)

    def covariance_times(self, vector: Tensor) -> Tensor:
        """Of the batches' gradients."""
        along = self.gradients @ vector
        return (along - along.mean()) @ self.gradients / len(along)

    @torch.no_grad()
    def loss(self, shift: Tensor) -> float:
        """The mean over the batches, at the parameters plus `shift`."""
        torch._foreach_copy_(self._tensors, self.split(self.point + shift))
        try:
            means = []
            for number in range(len(self._batches)):
                totals, counts = zip(*self._pieces(number), strict=True)
                means.append(float(sum(totals)) / sum(counts))
        finally:
            torch._foreach_copy_(self._tensors, self.split(self.point))
        return sum(means) / len(means)

    @torch.no_grad()
    def update(self, optimizer: torch.optim.Optimizer, gradient: Tensor) -> Tensor:
        """Old minus new parameters, had a copy of the optimiser this gradient and a rate of 1."""
        twin = copy.deepcopy(optimizer)
        tensors = [tensor for group in twin.param_groups for tensor in group["params"]]
        for tensor, part in zip(tensors, self.split(gradient), strict=True):
            tensor.grad = torch.empty_like(tensor).copy_(part)
        for group in twin.param_groups:
            group["lr"] = 1.0
        twin.step()
        return self.point - _flat(tensors)
