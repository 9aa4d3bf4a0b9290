"""A DataLoader over steps: item t is this process's share of global batch t."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from utils.errors import ArdmError, UserError
from utils.training.signals import ignore_signals
from utils.training.task import Batch, Batches


class _StepDataset(Dataset[Batch | ArdmError]):
    def __init__(self, batches: Batches, positions: range) -> None:
        self._batches = batches
        self._positions = positions

    def __getitem__(self, step: int) -> Batch | ArdmError:
        try:
            return self._batches(step, self._positions)
        except ArdmError as error:
            return error  # Raised in a worker, it would reach the user inside a traceback.


@contextmanager
def open_batches(
    batches: Batches, steps: range, positions: range, workers: int, device: torch.device
) -> Iterator[Iterator[Batch]]:
    loader = DataLoader(
        _StepDataset(batches, positions),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        worker_init_fn=ignore_signals,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),  # Or the loader draws from the global one.
    )
    items = iter(loader)

    def checked() -> Iterator[Batch]:
        for item in items:
            if isinstance(item, ArdmError):
                raise item
            yield item

    try:
        yield checked()
    finally:
        # The workers ignore SIGTERM, so they must be told to leave before the interpreter exits.
        if shut_down := getattr(items, "_shutdown_workers", None):
            shut_down()


def to_device(batch: Batch, device: torch.device) -> Batch:
    pinned = device.type == "cuda"
    return {name: tensor.to(device, non_blocking=pinned) for name, tensor in batch.items()}


def micro_batches(batch: Batch, size: int, model: nn.Module) -> list[Batch]:
    """Pieces of nearly equal size. They exceed `size` only to spare BatchNorm a single example."""
    rows = len(next(iter(batch.values())))
    count = -(-rows // size)
    if count > rows // 2 and any(isinstance(module, nn.BatchNorm1d) for module in model.modules()):
        count = rows // 2
    if not count:
        raise UserError("BatchNorm needs two examples in each process. Raise train.batch_size.")
    edges = [rows * number // count for number in range(count + 1)]
    return [{name: tensor[a:b] for name, tensor in batch.items()} for a, b in pairwise(edges)]
