"""Training the toy task, and comparing what runs leave behind."""

from contextlib import closing

import torch

import tests.support.toy_task  # noqa: F401  (registers the task)
from tasks.registry import build_task, load_config, prepare_run
from tasks.tuning.policies import load_steering
from tests.support.processes import ROOT
from utils.training.loop import Trainer
from utils.training.records import Table
from utils.training.run_folder import RunFolder

TOY = ROOT / "tests/support/toy.yaml"


def toy_command(workdir, *overrides):
    plugin = ROOT / "tests/support/toy_task.py"
    return ["train", "--plugin", plugin, "--config", TOY, "--workdir", workdir, *overrides]


def make_trainer(*overrides, config=TOY, workdir=None):
    settings = load_config(config, overrides)
    prepare_run(settings, workdir)
    steering = load_steering(settings, workdir) if settings.schedule.policy else None
    task = build_task(settings, workdir=workdir)
    return Trainer(task, settings, torch.device("cpu"), steering=steering)


def train(workdir, *overrides, until=None, config=TOY, **options):
    with closing(make_trainer(*overrides, config=config, workdir=workdir)) as trainer:
        trainer.reset(workdir, **options)
        trainer.run(until)
    return trainer


def newest(workdir):
    return RunFolder(workdir).latest.newest()


def steps(workdir):
    return RunFolder(workdir).latest.steps()


def rows(workdir):
    return Table(workdir / "logs/measurements.csv").rows()


def assert_same_run(one, other):
    first, second = newest(one), newest(other)
    for part in ("model", "average", "optimizer", "task"):
        torch.testing.assert_close(first[part], second[part], rtol=0, atol=0)
    for part in ("step", "history", "window", "progress"):
        assert first[part] == second[part]
    assert rows(one) == rows(other)
