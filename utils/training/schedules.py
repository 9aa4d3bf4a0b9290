"""Learning-rate schedules, as pure functions of the update number t (from 0)."""

import math
from collections.abc import Callable

from utils.training.settings import ScheduleConfig

Schedule = Callable[[int], dict[str, float]]  # t -> {control: value}


def _factor(name: str, t: int, lr: float, config: ScheduleConfig) -> float:
    warmup = config.warmup_steps
    match name:
        case "constant":
            return lr
        case "linear_warmup":
            return min(1.0, t / warmup) if warmup else 1.0
        case "rsqrt_decay":
            return 1 / math.sqrt(max(t, warmup, 1))
        case "rsqrt_normalized_decay":
            return math.sqrt(max(warmup, 1) / max(t, warmup, 1))
        case "decay_every":
            return float(config.decay_factor ** (t // config.steps_per_decay))
        case "cosine_decay":
            cycles = max(0.0, (t - warmup) / config.steps_per_cycle)
            return (1 + math.cos(math.pi * (cycles % 1))) / 2
    raise AssertionError(f"unchecked factor {name}")


def build_schedule(config: ScheduleConfig, lr: float, total_steps: int) -> Schedule:
    def learning_rate(t: int) -> float:
        if config.name == "factors":
            names = config.factors.split("*")
            return math.prod(_factor(name.strip(), t, lr, config) for name in names)
        if t < config.warmup_steps:
            return lr * (t + 1) / config.warmup_steps
        if config.name == "constant":
            return lr
        done = min(1.0, (t - config.warmup_steps) / max(1, total_steps - config.warmup_steps))
        return config.final_lr + (lr - config.final_lr) * (1 + math.cos(math.pi * done)) / 2

    return lambda t: {"learning_rate": learning_rate(t)}
