"""A training job from a checked config: what `train.py` runs."""

from contextlib import closing
from pathlib import Path

from models.pretrained.catalogue import resolve_weights
from tasks.registry import build_task, prepare_run
from tasks.tuning.policies import load_steering
from utils.allocator import keep_freed_memory
from utils.console import counted, say, warn
from utils.training.devices import choose_device
from utils.training.distributed import join_world
from utils.training.loop import Trainer
from utils.training.settings import RunConfig


def _announce(trainer: Trainer, workdir: Path) -> None:
    settings, task = trainer.config.train, trainer.task
    precision = "bfloat16" if trainer.updater.bfloat16 else "float32"
    parameters = sum(parameter.numel() for parameter in task.model.parameters())
    say(f"Device: {trainer.device}, {precision}, {counted(trainer.world.size, 'process')}.")
    say(
        f"Batches: {counted(trainer.total_steps, 'step')} of {settings.batch_size}, in "
        f"micro-batches of {trainer.updater.micro_batch_size}, from "
        f"{task.training_data()}."
    )
    say(f"Model: {parameters:,} parameters. Run folder: {workdir}")
    if (warm_up := trainer.config.schedule.warmup_steps) >= trainer.total_steps:
        warn(f"The run ends within its {warm_up:,} steps of warm-up. Lower schedule.warmup_steps.")
    for remark in task.remarks(trainer.updater.micro_batch_size):
        say(remark)


def train(config: RunConfig, workdir: Path, allow_changes: bool = False) -> int:
    """Train to the end or to a signal. Returns the exit status."""
    keep_freed_memory()
    device = choose_device(config.device)
    start, policy = config.train.init_checkpoint, config.schedule.policy
    with join_world(device) as world:
        world.on_first(lambda: prepare_run(config, workdir))
        task = build_task(config, workdir=workdir)
        if world.is_first and device.type == "cpu" and config.train.cpu_alternative:
            say(f"This recipe needs GPUs. On a CPU, train {config.train.cpu_alternative} instead.")
        steering = world.on_first(lambda: load_steering(config, workdir)) if policy else None
        with closing(Trainer(task, config, device, world, steering)) as trainer:
            trainer.reset(workdir, resolve_weights(start) if start else None, allow_changes)
            if world.is_first:
                _announce(trainer, workdir)
            stopped_by = trainer.run()
        step = trainer.state.step
        if world.is_first and stopped_by:
            print(f"Stopped at step {step}. Run the same command to resume.")
        elif world.is_first:
            results = trainer.state.progress.evaluation
            figures = "".join(f", {name} {value:.4f}" for name, value in results.items())
            print(f"Finished {workdir} at step {step}{figures}")
    return 0
