"""The model debugger: the size of every parameter, gradient, update and activation."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from utils.diagnostics.landscape import Landscape
from utils.diagnostics.residuals import ResidualSum
from utils.diagnostics.settings import DebuggerConfig
from utils.training.records import ArrayLog

Record = dict[str, Any]


def _square(tensors: Iterable[object]) -> float:
    floats = (t for t in tensors if isinstance(t, Tensor) and t.is_floating_point())
    return sum(float(tensor.detach().cpu().double().square().sum()) for tensor in floats)


def _short(name: str) -> str:
    return name.removeprefix("model.")


def measure_norms(
    landscape: Landscape, config: DebuggerConfig, optimizer: torch.optim.Optimizer | None = None
) -> Record:
    """On a fresh landscape of one batch. The update is what that batch's gradient would cause."""
    outputs: dict[str, float] = defaultdict(float)
    sums: dict[str, Any] = defaultdict(lambda: np.zeros(2))

    def note(name: str, module: nn.Module, inputs: Sequence[Tensor], output: object) -> None:
        outputs[name] += _square(output if isinstance(output, tuple | list) else [output])
        if isinstance(module, ResidualSum):
            sums[name] += [_square([part]) for part in inputs]

    watching = config.activations or config.residuals
    hooks = [
        module.register_forward_hook(partial(note, _short(name)))
        for name, module in landscape.objective.named_modules()
        if name and watching
    ]
    vectors = {"param": landscape.point, "grad": landscape.gradients[0]}
    for hook in hooks:
        hook.remove()
    if optimizer:
        rate = optimizer.param_groups[0]["lr"]
        vectors["update"] = rate * landscape.update(optimizer, vectors["grad"])
    record: Record = {}
    for kind, vector in vectors.items():
        parts = zip(landscape.parameters, landscape.split(vector), strict=True)
        record[f"{kind}_norms_sql2"] = {_short(name): _square([part]) for name, part in parts}
    if config.activations:
        record["intermediate_norms"] = {name: math.sqrt(total) for name, total in outputs.items()}
    if config.residuals:
        record["residual_activations"] = {name: np.sqrt(pair) for name, pair in sums.items()}
    return record


def stack(records: Sequence[Any]) -> Any:
    """One tree with a leading axis on each leaf. A leaf that a record lacks is NaN there."""
    present = [record for record in records if record is not None]
    if not isinstance(present[0], Mapping):
        gap = np.full(np.shape(present[0]), math.nan)
        return np.array([gap if record is None else record for record in records])
    keys = dict.fromkeys(key for record in present for key in record)
    return {key: stack([record and record.get(key) for record in records]) for key in keys}


def _entry(tree: Any, index: int) -> Any:
    return {k: _entry(v, index) for k, v in tree.items()} if isinstance(tree, dict) else tree[index]


class DebuggerLog:
    """Holds the records, and writes them as one stacked tree."""

    def __init__(self, path: Path, last_step: float = math.inf, save_every: int = 1) -> None:
        """Goes on from what the file has up to `last_step`."""
        self._log, self._save_every = ArrayLog(path), save_every
        self.records: list[Record] = [
            _entry(tree, index)
            for tree in self._log.read()
            for index, step in enumerate(tree["step"])
            if step <= last_step
        ]

    def append(self, step: int, norms: Record, **scalars: float) -> None:
        """`norms` may come from `measure_norms` or be ready-made. Their sums are added."""
        record = {"step": step, **norms, **scalars}
        for kind in ("param", "grad", "update"):
            if squares := norms.get(f"{kind}_norms_sql2"):
                record[f"global_{kind}_norm_sql2"] = sum(squares.values())
        self.records.append(record)
        if step % self._save_every == 0:
            self.save()

    def save(self) -> None:
        self._log.replace([stack(self.records)] if self.records else [])
