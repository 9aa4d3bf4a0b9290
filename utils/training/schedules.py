"""Learning-rate schedules, as pure functions of the update number t (from 0)."""

import math
from collections.abc import Callable

from utils.errors import UserError
from utils.training.history import History
from utils.training.settings import ScheduleConfig

Schedule = Callable[[int], dict[str, float]]  # t -> {control: value}
# (the evaluations so far, the controls' configured values) -> the schedule until the next one
Steering = Callable[[History, dict[str, float]], Schedule]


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
    if config.name == "delayed_cosine" and config.delay >= total_steps:
        raise UserError(
            f"schedule.delay is {config.delay:,}, but the run has only {total_steps:,} steps. "
            "Lower the delay, or train for longer."
        )

    def learning_rate(t: int) -> float:
        if config.name == "factors":
            names = config.factors.split("*")
            return math.prod(_factor(name.strip(), t, lr, config) for name in names)
        if t < config.warmup_steps:
            return lr * (t + 1) / config.warmup_steps
        if config.name == "constant":
            return lr
        if config.name == "delayed_cosine":
            done = max(0, t - config.delay - 1) / (total_steps - config.delay)
        else:
            done = min(1.0, (t - config.warmup_steps) / max(1, total_steps - config.warmup_steps))
        return config.final_lr + (lr - config.final_lr) * (1 + math.cos(math.pi * done)) / 2

    return lambda t: {"learning_rate": learning_rate(t)}
