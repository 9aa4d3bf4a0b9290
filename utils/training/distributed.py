"""The processes of one `torchrun` job, or the lone process of a plain run."""

import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.distributed.rendezvous import rendezvous

from utils.errors import ArdmError

T = TypeVar("T")

# The first process may draw samples or save for hours while the others wait. A peer that
# dies closes its sockets, which ends the wait at once.
_PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    local_size: int = 1
    side_group: Any = None  # Carries Python objects over gloo, whatever carries gradients.

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> range:
        """This process's part of `count` items. Parts differ in length by at most one."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def shares(self, count: int) -> list[int]:
        """The length of each process's part."""
        return [len(World(rank, self.size).share(count)) for rank in range(self.size)]

    def stack(self, row: torch.Tensor) -> torch.Tensor:
        """Every process's vector, as rows. On a GPU this is queued like any other operation."""
        if self.size == 1:
            return row[None]
        table = row.new_empty(self.size, len(row))
        dist.all_gather(list(table), row)
        return table

    def largest(self, *numbers: int) -> list[int]:
        """Of each number, over the processes. It involves no GPU."""
        if self.size == 1:
            return list(numbers)
        dist.all_reduce(found := torch.tensor(numbers), dist.ReduceOp.MAX, self.side_group)
        return found.tolist()

    def gather(self, value: T) -> list[T]:
        """Every process's value, in order of rank."""
        if self.size == 1:
            return [value]
        values = [value] * self.size
        dist.all_gather_object(values, value, group=self.side_group)
        return values

    def on_first(self, work: Callable[[], T]) -> T:
        """Do `work` in the first process; all get its result, or its expected failure."""
        if self.size == 1:
            return work()
        message: list[Any] = [None, None]
        if self.is_first:
            try:
                message[0] = work()
            except (ArdmError, OSError) as error:
                message[1] = error
        dist.broadcast_object_list(message, src=0, group=self.side_group)
        if message[1] is not None:
            raise message[1]
        result: T = message[0]
        return result

    def copy_from_first(self, tensors: list[torch.Tensor]) -> None:
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, src=0)


def _agree_on_name(store: Any, rank: int, size: int) -> str:
    """A fresh prefix for this launch's keys in torchrun's store.

    The store outlives a restart and still holds the dead processes' addresses. The restart
    count cannot serve, since each machine keeps its own.
    """
    token = uuid.uuid4().hex
    if rank:
        store.set(f"ardm/asking/{rank}", token)
        name = store.get(f"ardm/answer/{token}").decode()
        store.add(f"{name}/joined", 1)
        return str(name)
    deadline = time.monotonic() + store.timeout.total_seconds()
    while store.add(f"{token}/joined", 0) < size - 1:
        if time.monotonic() > deadline:
            raise ArdmError("Not all processes joined in time. Check the other machines' logs.")
        for other in range(1, size):
            store.set(f"ardm/answer/{store.get(f'ardm/asking/{other}').decode()}", token)
        time.sleep(0.02)
    return token


@contextmanager
def join_world(device: torch.device) -> Iterator[World]:
    """Join the process group that `torchrun` describes in the environment, if any."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield World()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    store, rank, size = next(rendezvous("env://"))
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=dist.PrefixStore(_agree_on_name(store, rank, size), store),  # type: ignore[attr-defined]
        rank=rank,
        world_size=size,
    )
    try:
        side_group = dist.new_group(backend="gloo", timeout=_PATIENCE)
        yield World(rank, size, int(os.environ.get("LOCAL_WORLD_SIZE", "1")), side_group)
    finally:
        dist.destroy_process_group()
