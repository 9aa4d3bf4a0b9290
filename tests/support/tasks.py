"""A tiny config of each task, for what must work with them all."""

import yaml

from tests.support.shapes import write_domains
from tests.support.writing import write_corpus

LISTOPS = """\
task: listops
device: cpu
precision: float32
data: {length: 30, generate: {min_length: 4, max_length: 30, train: 40, validation: 8, test: 8}}
model: {width: 8, layers: 1, heads: 1, mlp: 8}
train: {steps: 4, batch_size: 4}
"""
TASKS = ("ardm", "classification", "language", "listops")


def write_config(task, folder, ardm_config):
    (folder / "listops.yaml").write_text(LISTOPS)
    writers = {"classification": write_domains, "language": write_corpus}
    if task in writers:
        return writers[task](folder)
    return ardm_config if task == "ardm" else folder / "listops.yaml"


def write_tuning(tuned, folder, **changes):
    """A short PPO run on the config at `tuned`."""
    metric = "metrics/loss" if "task:" in tuned.read_text() else "metrics/bpd"
    settings = {
        "task": "tuning",
        "device": "cpu",
        "precision": "float32",
        "tuned": yaml.safe_load(tuned.read_text()) | changes,
        "interface": {
            "metrics": [["train", "metrics/loss"], ["eval", metric]],
            "controls": [{"start": 1e-2, "start_spread": 10}],
            "observe_controls": True,
        },
        "environment": {"actions": 2, "steps_per_action": 2, "eval_batches": 1}
        | {"reward": ["eval", metric], "reward_mode": "min"},
        "model": {"width": 8, "mlp": 8},
        "ppo": {"updates": 3},
        "evaluation": {"episodes": 2},
        "train": {"epochs": 2, "batch_size": 2, "eval_every": 0, "ema_decay": None, "log_every": 1},
    }
    (folder / "tune.yaml").write_text(yaml.safe_dump(settings))
    return folder / "tune.yaml"
