"""Weights on their own: flat exports, which cannot run code when read, and loading into a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from utils.errors import DamageError, UserError, first_line
from utils.files import atomic_write, write_bytes
from utils.training.checkpoints import VERSION


def export_weights(model: nn.Module, stem: Path, step: int) -> None:
    """Write parameters and buffers as `.safetensors` and as `.npz`."""
    tensors = {k: v.detach().cpu().contiguous().clone() for k, v in model.state_dict().items()}
    metadata = {"ardm": f'{{"version": {VERSION}, "step": {step}}}'}
    write_bytes(stem.with_suffix(".safetensors"), safetensors.torch.save(tensors, metadata))
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in tensors.items()}
    with atomic_write(stem.with_suffix(".npz")) as file:
        np.savez(file, **arrays)


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read either kind of flat export."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with np.load(path, allow_pickle=False) as arrays:
            return {name: torch.from_numpy(arrays[name]) for name in arrays}
    except Exception as error:
        raise DamageError(f"{path} is unreadable ({first_line(error)})") from None


def load_weights(model: nn.Module, weights: Mapping[str, Tensor], origin: object) -> None:
    """Like `load_state_dict`, but a misfit is one line that names the tensor."""
    wanted = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    stored = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    for name in sorted(wanted.keys() | stored.keys()):
        if wanted.get(name) != stored.get(name):
            raise UserError(
                f"The weights in {origin} belong to another network: {name} is "
                f"{stored.get(name, 'absent')} there and {wanted.get(name, 'absent')} here. "
                "Use the same model settings, or start without those weights in another --workdir."
            )
    model.load_state_dict(weights)
