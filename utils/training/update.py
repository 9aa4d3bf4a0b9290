"""One optimiser step on a global batch, over micro-batches and processes."""

import inspect
import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from utils.console import watched
from utils.errors import UserError
from utils.randomness import derive_seed
from utils.training.devices import examples_that_fit, uses_bfloat16
from utils.training.distributed import World
from utils.training.knobs import Knobs
from utils.training.loader import micro_batches, to_device
from utils.training.settings import RunConfig
from utils.training.task import Batch, Outcome, Task
from utils.training.totals import Totals


@dataclass
class Gradient:
    """What the processes found on one global batch. The gradient itself is on the model."""

    totals: Totals
    records: dict[str, list[Any]]
    norm: float  # Before clipping.

    @property
    def figures(self) -> dict[str, tuple[float, float]]:
        return {**self.totals.pairs, "gradient_norm": (self.norm, 1)}

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.norm) and math.isfinite(self.totals.pairs["loss"][0])


class Updater:
    """Owns the optimiser and the wrapped objective, which survive `Trainer.reset`."""

    def __init__(self, task: Task, config: RunConfig, device: torch.device, world: World) -> None:
        if config.train.batch_size < world.size:
            raise UserError(
                f"train.batch_size is {config.train.batch_size}, too few for {world.size} "
                "processes. It is the global batch: raise it, or start fewer processes."
            )
        self._config, self._device, self._world = config, device, world
        self.bfloat16 = uses_bfloat16(config.precision, device)
        self._model, self._first_step = task.model, True
        self.positions = world.share(config.train.batch_size)
        objective = task.objective.to(device).train()
        self._parameters = [p for p in objective.parameters() if p.requires_grad]
        self._buffers = list(objective.buffers())
        self._saved_buffers = [buffer.clone() for buffer in self._buffers]
        self.micro_batch_size = self._choose_micro_batch(task)

        settings = config.optimizer
        self.optimizer = (torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam)(
            self._parameters,
            lr=settings.lr,
            betas=settings.betas,
            eps=settings.eps,
            weight_decay=settings.weight_decay,
            fused=device.type != "mps",
        )
        self.knobs = Knobs(self.optimizer, task.model)
        self._parallel, self._unrehearsed = None, world.size > 2
        if world.size > 1:
            # `apply` shares the buffers once an update. torch 2.14 renamed the switch for this.
            renamed = (
                "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
            )
            quiet: dict[str, Any] = {
                "forward_sync_buffers" if renamed else "broadcast_buffers": False
            }
            self._parallel = DistributedDataParallel(objective, **quiet)
        module: nn.Module = objective if self._parallel is None else self._parallel
        self._forward = torch.compile(module) if config.compile else module

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self._device.type, torch.bfloat16) if self.bfloat16 else nullcontext()

    def _choose_micro_batch(self, task: Task) -> int:
        share, size = len(self.positions), self._config.train.micro_batch_size
        if size == "auto":
            example = to_device(task.batches()(0, range(1)), self._device)

            def forward(count: int) -> None:
                with self._autocast():
                    task.objective({k: v.repeat_interleave(count, 0) for k, v in example.items()})

            size = examples_that_fit(forward, task.model, self._device, self._world.local_size)
            self.discard()
        return math.ceil(share / math.ceil(share / size))  # Pieces of nearly equal size.

    def gradient(self, batch: Batch, t: int) -> Gradient:
        """Leave the clipped gradient of the global batch's mean loss on the parameters."""
        if self._unrehearsed:
            # DDP regroups its gradients after a launch's first pass. With three processes
            # that changes the order of sums, so a resumed run would round differently.
            self._unrehearsed = False
            self.gradient(batch, t)
            self.discard()
        self._seed_dropout(t)
        for saved, buffer in zip(self._saved_buffers, self._buffers, strict=True):
            saved.copy_(buffer)
        self.optimizer.zero_grad()
        try:
            outcomes = self._backward(to_device(batch, self._device))
            totals, records = self._combine(outcomes)
        except BaseException:
            self.discard()
            raise
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        # DDP has averaged the processes' summed gradients.
        scale = self._world.size / (totals.pairs["loss"][1] or 1.0)
        norm = float(nn.utils.get_total_norm(gradients)) * scale
        limit = self._config.optimizer.clip_norm
        torch._foreach_mul_(gradients, scale * limit / norm if limit and norm > limit else scale)
        return Gradient(totals, records, norm)

    def _seed_dropout(self, t: int) -> None:
        seed = derive_seed(self._config.seed, "dropout", t, self._world.rank)
        if self._device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # Far quicker than seeding every backend.
        else:
            torch.manual_seed(seed)

    def _backward(self, batch: Batch) -> list[Outcome]:
        pieces = micro_batches(batch, self.micro_batch_size, self._model)
        show = self._first_step and self._world.is_first and len(pieces) > 1
        self._first_step, numbers = False, range(len(pieces))
        # A recipe for many GPUs can spend hours on one step here, and should say so early.
        return [
            self._accumulate(pieces[number], last=number == numbers[-1])
            for number in (watched(numbers, "first step", "micro-batch") if show else numbers)
        ]

    def _accumulate(self, piece: Batch, last: bool) -> Outcome:
        """Gradients cross between processes once per update, with the last piece."""
        with self._parallel.no_sync() if self._parallel and not last else nullcontext():
            with self._autocast():
                outcome: Outcome = self._forward(piece)
            outcome.loss[0].backward()
        return outcome

    @torch.no_grad()
    def _combine(self, outcomes: list[Outcome]) -> tuple[Totals, dict[str, list[Any]]]:
        own = Totals()
        for outcome in outcomes:
            own.add({"loss": outcome.loss, **outcome.metrics})
        names = outcomes[0].records
        rows = {name: torch.cat([o.records[name] for o in outcomes]).tolist() for name in names}
        totals = Totals()
        records: dict[str, list[Any]] = {name: [] for name in names}
        for pairs, their_rows in self._world.gather((own.pairs, rows)):
            totals.add(pairs)
            for name in names:
                records[name] += their_rows[name]
        return totals, records

    def apply(self) -> None:
        self.optimizer.step()
        self._world.copy_from_first(self._buffers)

    def discard(self) -> None:
        """Undo what the forward passes did to buffers such as BatchNorm's statistics."""
        for saved, buffer in zip(self._saved_buffers, self._buffers, strict=True):
            buffer.copy_(saved)
