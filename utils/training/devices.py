"""Choosing the device, its precision, and how many examples fit on it at once."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor, nn

from utils.errors import UserError

# Larger micro-batches make a CPU no faster, so there is no point in filling its memory.
_CPU_ACTIVATION_BYTES = 2 << 30


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA, then MPS, then the CPU. Under `torchrun` each process has its own GPU."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,3})?", name):
        raise UserError(f"Unknown device {name!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    if name == "auto":
        alone = os.environ.get("WORLD_SIZE", "1") == "1"
        has_mps = alone and torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    if name == "mps" and not torch.backends.mps.is_available():
        raise UserError("This machine has no MPS device. Choose the device cpu or auto.")
    if name.startswith("cuda"):
        index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
        if index >= torch.cuda.device_count():
            raise UserError(
                f"cuda:{index} is needed, but this machine has {torch.cuda.device_count()} CUDA "
                "devices. Choose another device, or start one process per GPU."
            )
        return torch.device("cuda", index)
    return torch.device(name)


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` takes bfloat16 only where the hardware has it: emulation is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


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
