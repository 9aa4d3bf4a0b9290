import json
import re

import numpy as np
import pytest
import torch
from PIL import Image

from tests.support.processes import call, script, torchrun
from tests.support.runs import newest, rows, toy_command, train
from tests.support.shapes import write_domains
from tests.support.tasks import TASKS, write_config, write_tuning
from utils.diagnostics.settings import DebuggerConfig
from utils.training.records import ArrayLog

EVERYTHING = (
    "diagnostics.debugger={residuals: true}",
    "diagnostics.variance={ema_beta: 0.9}",
    "diagnostics.curvature={num_batches: 2, num_lanczos_steps: 3, num_eigens: 1, "
    "num_eval_draws: 1, "
    "eval_gradient_covariance: true, compute_stats: true, compute_interps: true, num_points: 2}",
)


def assert_same_training(one, other):
    for part in ("model", "average", "optimizer", "task"):
        torch.testing.assert_close(newest(one)[part], newest(other)[part], rtol=0, atol=0)
    assert newest(one)["history"] == newest(other)["history"]


@pytest.mark.parametrize("task", [*TASKS, "tuning"])
def test_diagnostics_change_no_bit_of_any_task(task, tmp_path, tiny_config):
    config = write_config(task, tmp_path, tiny_config)
    config = write_tuning(config, tmp_path) if task == "tuning" else config
    short = ("train.steps=4", "train.eval_every=3")
    train(tmp_path / "off", *short, config=config)
    train(tmp_path / "on", *short, *EVERYTHING, config=config)
    assert_same_training(tmp_path / "off", tmp_path / "on")
    records = ArrayLog(tmp_path / "on/diagnostics/hessian").read()
    assert [record["step"] for record in records] == [1, 4]
    assert float(rows(tmp_path / "on")[-1]["max_eig"]) == records[-1]["max_eig_hess"] > 0
    (tree,) = ArrayLog(tmp_path / "on/diagnostics/debugger").read()
    assert (tree["global_update_norm_sql2"] > 0).all()
    assert bool(tree["residual_activations"]) == (task != "classification")


def test_a_resumed_run_has_the_same_diagnostics_and_may_switch_them(tmp_path):
    train(tmp_path / "a", *EVERYTHING)
    train(tmp_path / "b", *EVERYTHING, until=9)
    (tmp_path / "b/checkpoints/latest/step-00000009.pt").unlink()
    train(tmp_path / "b", *EVERYTHING)
    for log in ("diagnostics/hessian", "diagnostics/debugger", "logs/training_metrics"):
        assert (tmp_path / "a" / log).read_bytes() == (tmp_path / "b" / log).read_bytes()
    assert ArrayLog(tmp_path / "a/logs/training_metrics").read()[-1]["grad_var"]["0.weight"] > 0
    train(tmp_path / "c", until=3)
    train(tmp_path / "c", *EVERYTHING, until=6)
    train(tmp_path / "c")
    assert_same_training(tmp_path / "a", tmp_path / "c")


def test_under_torchrun_too(tmp_path):
    script(*toy_command(tmp_path / "off"), launcher=torchrun())
    script(*toy_command(tmp_path / "on", *EVERYTHING), launcher=torchrun())
    assert_same_training(tmp_path / "off", tmp_path / "on")
    assert len(ArrayLog(tmp_path / "on/diagnostics/hessian").read()) == 4


def test_a_lanczos_run_that_cannot_fit_is_refused_first(tiny_config, tmp_path):
    wide = ("model.network.widths=[64, 128]", "diagnostics.curvature.num_lanczos_steps=1e9")
    said = call("train", "--config", tiny_config, "--workdir", tmp_path / "run", *wide, status=2)
    found = re.search(r"on (\d+) parameters need ([\d.]+) GB", said.stderr.replace(",", ""))
    assert float(found[2]) == pytest.approx(4e-9 * int(found[1]) ** 2, rel=0.01)
    assert not (tmp_path / "run").exists()


def test_diagnose_draws_a_finished_run_that_had_no_diagnostics(run):
    before = (run / "checkpoints/latest/step-00000030.pt").read_bytes()
    report = json.loads(script("evaluate", "--workdir", run, "--diagnose", "--json").stdout)
    assert report["min_eig"] < report["max_eig"] > 0 < report["bpd"]
    pictures = list(run.glob("diagnostics/step-00000030/*.png"))
    assert {file.stem for file in pictures} == {"norms", "spectrum", "sharpness", "slices"}
    assert all(np.std(Image.open(file).convert("L")) > 10 for file in pictures)
    (record,) = ArrayLog(run / "diagnostics/step-00000030/record").read()
    assert record["loss0"][-1] > record["loss0"][0]  # Uphill along the gradient.
    assert (run / "checkpoints/latest/step-00000030.pt").read_bytes() == before


def test_diagnostics_see_the_association_once_it_has_started(tmp_path):
    trainer = train(tmp_path / "run", config=write_domains(tmp_path))
    early, late = (
        trainer.probe.norms(DebuggerConfig(), step)["grad_norms_sql2"] for step in (2, 12)
    )
    assert early["output.weight"] == pytest.approx(late["output.weight"])
    assert early["embedder.0.weight"] != pytest.approx(late["embedder.0.weight"])
