"""How much memory a device has, and how many examples fit in it at once."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor, nn

# Larger micro-batches make a CPU no faster, so there is no point in filling its memory.
_CPU_ACTIVATION_BYTES = 2 << 30


def _memory_bytes(device: torch.device, local_processes: int) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    memory = int(psutil.virtual_memory().total)
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # A container may allow less.
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup", limit).read_text()))
    return memory // local_processes


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + cached)
    unused = _memory_bytes(device, 1) - psutil.Process().memory_info().rss
    return int(min(psutil.virtual_memory().available, unused))


def examples_that_fit(
    forward: Callable[[int], object], model: nn.Module, device: torch.device, local_processes: int
) -> int:
    """Size a micro-batch from what autograd keeps when `forward` runs on a few examples.

    It goes by total memory, not free memory, so that a resumed run splits its batches alike.
    """

    def kept_bytes(examples: int) -> int:
        """An upper bound, since some tensors are saved twice. None is really kept."""
        sizes: list[int] = []

        def note(tensor: Tensor) -> None:
            sizes.append(tensor.numel() * tensor.element_size())

        with torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)):
            forward(examples)
        return sum(sizes)

    # Weights, gradients, two Adam moments, the average and DDP's buckets.
    state = 6 * sum(parameter.nbytes for parameter in model.parameters())
    room = (_memory_bytes(device, local_processes) - state) // 2
    if device.type == "cpu":
        room = min(room // 2, _CPU_ACTIVATION_BYTES)
    fewest = 2 if any(True for _ in model.buffers()) else 1  # BatchNorm refuses a single example.
    smallest = kept_bytes(fewest)
    if smallest > room:
        return fewest
    return max(fewest, room // max(1, kept_bytes(fewest + 1) - smallest))
