"""The curvature evaluator: spectra of the Hessian and the gradient covariance, and slices."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from utils.console import watched
from utils.diagnostics.lanczos import lanczos, ritz_pairs
from utils.diagnostics.landscape import Landscape
from utils.diagnostics.settings import CurvatureConfig
from utils.errors import UserError

Record = dict[str, Any]
_WORKING_VECTORS = 8  # The model's and the optimiser's copies, and a product in the making.


def require_memory(config: CurvatureConfig, parameters: int, width: int, available: int) -> None:
    """`width` is a parameter's size in bytes."""
    steps = min(config.num_lanczos_steps, parameters)
    kept = config.num_batches + 4 * config.num_eigens + 2 * config.num_eval_draws
    needed = (steps + kept + _WORKING_VECTORS) * parameters * width
    if needed > available:
        raise UserError(
            f"{steps:,} Lanczos steps on {parameters:,} parameters need {needed / 1e9:,.1f} GB, "
            f"but {available / 1e9:,.1f} GB are free. Lower num_lanczos_steps, num_batches or "
            "num_eigens in diagnostics.curvature."
        )


def _statistics(
    landscape: Landscape, directions: dict[str, Tensor], eigenvectors: dict[str, Tensor]
) -> Record:
    def curvature(vector: Tensor) -> float:
        return float(vector @ landscape.hessian_times(vector))

    record: Record = {}
    gradient, update = directions["g"][-1], directions["u"][-1]
    for i, (g, u) in enumerate(zip(directions["g"], directions["u"], strict=True)):
        for suffix, vector in (("", g), ("_u", u)):
            record[f"overlap{suffix}{i}"] = float(vector @ gradient)
            record[f"norm{suffix}{i}"] = float(vector @ vector)
            record[f"quad{suffix}{i}"] = curvature(vector)
        record[f"quad_noise{i}"] = curvature(g - gradient)
        record[f"fb_overlap{i}"] = float(u @ update)
    for row, vectors in eigenvectors.items():
        for column, others in directions.items():
            cosines = F.normalize(vectors) @ F.normalize(others).T
            record[f"{row}T{column}"] = cosines.cpu().numpy()
    return record


def _slices(landscape: Landscape, vectors: dict[str, Tensor], config: CurvatureConfig) -> Record:
    prefixes = {"g": "loss", "u": "loss_u", "h": "loss_hvec", "c": "loss_cvec"}
    lines = [(f"{prefixes[k]}{i}", v) for k, rows in vectors.items() for i, v in enumerate(rows)]
    record: Record = {"step_size": np.linspace(*config.interval, config.num_points)}
    for number in watched(range(len(lines)), "slicing the loss", "direction"):
        name, unit = lines[number][0], F.normalize(lines[number][1], dim=0)
        record[name] = np.array(
            [landscape.loss(eta * unit) for eta in record["step_size"].tolist()]
        )
    return record


def measure_curvature(
    landscape: Landscape, optimizer: torch.optim.Optimizer, config: CurvatureConfig
) -> Record:
    point, steps = landscape.point, config.num_lanczos_steps
    start = torch.randn(len(point), generator=torch.Generator().manual_seed(0)).to(point)
    gradient = landscape.gradients.mean(dim=0)
    record: Record = {}
    eigenvectors: dict[str, Tensor] = {}
    for wanted, name, title, times in (
        (config.eval_hessian, "hess", "Hessian", landscape.hessian_times),
        (config.eval_gradient_covariance, "cov", "covariance", landscape.covariance_times),
    ):
        if wanted:
            found = lanczos(times, start, steps, title)
            record[f"tridiag_{name}"] = found.tridiagonal
            record[f"max_eig_{name}"] = float(ritz_pairs(found.tridiagonal)[0][-1])
            eigenvectors[name[0]] = found.eigenvectors(config.num_eigens)
            del found  # Only one basis at a time has been allowed for.
    if config.eval_hess_grad_overlap and gradient.any():
        overlap = lanczos(landscape.hessian_times, gradient, steps, "gradient overlap").tridiagonal
        record["tridiag_hess_grad_overlap"] = overlap
    if config.compute_stats or config.compute_interps:
        gradients = torch.cat([landscape.gradients[: config.num_eval_draws], gradient[None]])
        updates = torch.stack([landscape.update(optimizer, g) for g in gradients])
        directions = {"g": gradients, "u": updates}
        if config.compute_stats:
            record |= _statistics(landscape, directions, eigenvectors)
        if config.compute_interps:
            record |= _slices(landscape, directions | eigenvectors, config)
    return record
