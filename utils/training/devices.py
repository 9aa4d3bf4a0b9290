"""Choosing the device and its precision, and putting a model on it."""

import os
import re

import torch
from torch import nn

from utils.errors import UserError

_CHANNELS_LAST = ("cuda",)  # Tensor cores would otherwise transpose the weights for each call.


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
        torch.backends.cudnn.allow_tf32 = False  # Its 11 bits would blur 16-bit samples.
        return torch.device("cuda", index)
    return torch.device(name)


def place(model: nn.Module, device: torch.device) -> nn.Module:
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    for layer in model.modules() if device.type in _CHANNELS_LAST else ():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
    return model.to(device)


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` takes bfloat16 only where the hardware has it: emulation is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
