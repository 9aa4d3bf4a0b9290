"""The spectrum of a symmetric operator that is known only by its products with vectors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from utils.console import watched

Array = NDArray[np.float64]
_NEGLIGIBLE = 1e-6


def ritz_pairs(tridiagonal: Array) -> tuple[Array, Array]:
    """Estimated eigenvalues, ascending, and the share of the start vector along each."""
    if not np.isfinite(tridiagonal).all():
        return np.full(1, math.nan), np.ones(1)
    values, vectors = np.linalg.eigh(tridiagonal)
    return values, vectors[0] ** 2


def spectral_density(tridiagonal: Array, points: Array, sigma: float) -> Array:
    values, weights = ritz_pairs(tridiagonal)
    bells = np.exp(-0.5 * ((points[:, None] - values) / sigma) ** 2)
    density: Array = bells @ weights / (sigma * math.sqrt(2 * math.pi))
    return density


@dataclass
class Krylov:
    tridiagonal: Array
    basis: Tensor  # (steps, size)

    def eigenvectors(self, each_end: int) -> Tensor:
        """Of the largest eigenvalues from the top down, then of the smallest from the bottom up."""
        order = list(range(len(self.basis)))
        top = order[::-1][:each_end]
        chosen = top + [index for index in order[:each_end] if index not in top]
        vectors = np.linalg.eigh(np.nan_to_num(self.tridiagonal, posinf=0, neginf=0))[1]
        return torch.from_numpy(vectors.T[chosen]).to(self.basis) @ self.basis


def lanczos(
    times: Callable[[Tensor], Tensor], start: Tensor, steps: int, name: str = "Lanczos"
) -> Krylov:
    """Each new vector is made orthogonal to all earlier ones, twice, so none comes back."""
    basis = start.new_empty(min(steps, len(start)), len(start))
    basis[0] = start / start.norm()
    alphas: list[float] = []
    betas: list[float] = []
    for j in watched(range(len(basis)), name, "product"):
        w = times(basis[j])
        alphas.append(float(basis[j] @ w))
        for _ in range(2):
            w = w - (basis[: j + 1] @ w) @ basis[: j + 1]
        beta = float(w.norm())
        if j + 1 == len(basis) or not beta > _NEGLIGIBLE * max(map(abs, alphas + betas)):
            break
        betas.append(beta)
        basis[j + 1] = w / beta
    return Krylov(np.diag(alphas) + np.diag(betas, 1) + np.diag(betas, -1), basis[: len(alphas)])
