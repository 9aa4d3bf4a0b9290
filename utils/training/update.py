"""One optimiser step on a global batch, over micro-batches and processes.

Nothing here reads a tensor, so the host never waits for a GPU. Whether a step is finite is itself
a tensor, which switches the update off on the device.
"""

import inspect
import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch._functorch import config as compiler_config
from torch.nn.parallel import DistributedDataParallel

from utils.console import watched
from utils.errors import UserError
from utils.randomness import derive_seed
from utils.training.devices import place, uses_bfloat16
from utils.training.distributed import World
from utils.training.figures import Figures, Gradient
from utils.training.knobs import Knobs
from utils.training.loader import micro_batches, to_device
from utils.training.memory import examples_that_fit
from utils.training.settings import RunConfig
from utils.training.task import Batch, Outcome, Task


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
        objective = place(task.objective, device).train()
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
        if config.compile:
            # Or the backward pass of the networks' float32 parts would be traced in bfloat16.
            compiler_config.backward_pass_autocast = "off"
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
        if self._buffers:
            torch._foreach_copy_(self._saved_buffers, self._buffers)
        self.optimizer.zero_grad()
        try:
            outcomes = self._backward(to_device(batch, self._device))
            figures = Figures.gather(outcomes, self._config.train.batch_size, self._world)
        except BaseException:
            self.discard()
            raise
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        loss, count = figures.table[:, :2].sum(dim=0)
        # DDP has averaged the processes' summed gradients.
        scale = self._world.size / torch.where(count == 0, 1, count)
        norm = nn.utils.get_total_norm(gradients) * scale
        if limit := self._config.optimizer.clip_norm:
            scale = torch.where(norm > limit, scale * limit / norm, scale)
        torch._foreach_mul_(gradients, scale.to(gradients[0].dtype))
        return Gradient(figures, norm, (norm + loss).isfinite())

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

    def apply(self, is_finite: Tensor) -> None:
        if self.optimizer.defaults["fused"]:
            # Fused optimisers take this attribute from GradScaler, and skip the step if it is 1.
            self.optimizer.found_inf = (~is_finite).float()  # type: ignore[attr-defined]
            self.optimizer.step()
        elif is_finite:
            self.optimizer.step()
        for saved, buffer in zip(self._saved_buffers, self._buffers, strict=True):
            torch.where(is_finite, buffer, saved, out=buffer)
        self._world.copy_from_first(self._buffers)

    def discard(self) -> None:
        """Undo what the forward passes did to buffers such as BatchNorm's statistics."""
        for saved, buffer in zip(self._saved_buffers, self._buffers, strict=True):
            buffer.copy_(saved)
