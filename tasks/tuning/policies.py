"""A tuning run's policy as the schedule of another run, which keeps its own copy."""

from pathlib import Path

from models.networks.policy import PolicyConfig, PolicyNetwork
from utils.config import read_settings, validate
from utils.console import say
from utils.errors import UserError
from utils.training.checkpoints import Series
from utils.training.run_folder import RunFolder
from utils.training.settings import RunConfig
from utils.training.weights import load_weights
from utils.tuning.controls import Interface, require_fair
from utils.tuning.steering import PolicySteering


def _copy_in(workdir: Path) -> Series:
    return Series(workdir / "policy")


def copy_policy(source: Path, run: RunFolder) -> None:
    """Once the run has trained, its copy stays, however the tuning run moves on."""
    own = _copy_in(run.path)
    if own.steps() and run.has_started():
        first = Path(read_settings(run.config).get("schedule", {}).get("policy") or source)
        if first != source and first.exists():  # If it does not, it may only have moved.
            raise UserError(f"{run.path} follows the policy of {first}. Choose another --workdir.")
        say(f"Schedule: the run's own copy of its policy, in {own.folder}.")
        return
    checkpoint = RunFolder(source).latest.newest()
    if checkpoint is None or checkpoint["config"]["task"] != "tuning":
        raise UserError(
            f"schedule.policy {source} holds no tuning run's checkpoint. Train one with "
            "configs/tune_lr.yaml, and name its run folder."
        )
    own.save(checkpoint, keep=1)
    say(f"Schedule: the policy of step {checkpoint['step']} in {source}.")


def load_steering(config: RunConfig, workdir: Path) -> PolicySteering:
    checkpoint = _copy_in(workdir).newest()
    if checkpoint is None:
        raise UserError(f"{workdir} has lost its copy of the policy. Restore its policy/ folder.")
    interface = validate(Interface, checkpoint["config"]["interface"])
    require_fair(config, interface.metrics)
    model = PolicyNetwork(validate(PolicyConfig, checkpoint["config"]["model"]), interface)
    load_weights(model, checkpoint["average"] or checkpoint["model"], workdir / "policy")
    return PolicySteering(model.eval().advise, interface, config.seed, config.schedule.temperature)
