import copy
import json
import math
from contextlib import closing

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.runs import assert_same_run, make_trainer, newest, rows, steps, train
from utils.errors import DamageError, UserError
from utils.training.records import ArrayLog, Table
from utils.training.run_folder import RunFolder

NO_FOLDER = ("train.save=false", "train.summaries=false")


def test_evaluations_fall_on_the_interval_and_later_rows_carry_them(tmp_path):
    history = train(tmp_path).state.history
    evaluated = history.get("eval", "metrics/loss")
    assert [step - 1 for step, _ in evaluated] == [0, 4, 8, 9]
    assert float(rows(tmp_path)[5]["eval_loss"]) == evaluated[1][1]
    assert history.values("train", "training/learning_rate") == [0.01] * 4


def test_evaluation_sums_over_examples_and_changes_nothing():
    trainer = make_trainer("validation=4", "train.micro_batch_size=3", "train.ema_decay=null")
    before = trainer.state.snapshot()
    assert trainer.evaluate()["first_three"] == 0.75
    torch.testing.assert_close(trainer.state.snapshot()["model"], before["model"], rtol=0, atol=0)
    assert trainer.task.model.training


def test_evaluation_can_cover_training_data_and_live_weights(tmp_path):
    results = train(tmp_path, "train.eval_train=true", "train.eval_live=true").evaluate()
    assert (results["mean_index"], results["train_mean_index"]) == (5, 99.5)
    assert results["live_loss"] != results["loss"]


def test_micro_batches_give_the_gradient_of_the_whole_batch():
    trainer = make_trainer("stochastic=false", "train.micro_batch_size=3")
    batch, reference = trainer.task.batches()(0, range(8)), copy.deepcopy(trainer.task.objective)
    total, count = reference(batch).loss
    (total / count).backward()
    norm = trainer.updater.gradient(batch, 0).norm
    for ours, theirs in zip(trainer.task.model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    assert norm == pytest.approx(
        torch.cat([p.grad.flatten() for p in reference.parameters()]).norm()
    )


@pytest.mark.parametrize("name", ["adam", "adamw"])
def test_updates_equal_a_bare_pytorch_loop(name):
    settings = (
        "stochastic=false",
        f"optimizer.name={name}",
        "optimizer.weight_decay=0.3",
        "optimizer.clip_norm=0.5",
    )
    task = make_trainer(*settings).task
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[name]
    optimizer = kind(task.model.parameters(), 0.01, weight_decay=0.3)
    for step in range(10):
        optimizer.zero_grad()
        total, count = task.objective(task.batches()(step, range(8))).loss
        (total / count).backward()
        torch.nn.utils.clip_grad_norm_(task.model.parameters(), 0.5)
        optimizer.step()
    trained = train(None, *settings, *NO_FOLDER).task.model
    torch.testing.assert_close(trained.state_dict(), task.model.state_dict())


def test_the_automatic_micro_batch_shrinks_with_the_memory(monkeypatch):
    assert make_trainer("train.batch_size=64").updater.micro_batch_size == 64
    monkeypatch.setattr("utils.training.memory._memory_bytes", lambda *_: 12_000)
    assert 1 < make_trainer("train.batch_size=64").updater.micro_batch_size < 32


def test_a_snapshot_is_frozen():
    trainer = train(None, *NO_FOLDER, until=2)
    snapshot = trainer.state.snapshot()
    kept = copy.deepcopy(snapshot)
    trainer.run(until=3)
    for part in ("model", "average", "optimizer", "task"):
        torch.testing.assert_close(snapshot[part], kept[part], rtol=0, atol=0)
    assert not torch.equal(trainer.task.model[0].weight, kept["model"]["0.weight"])


def test_reset_reuses_a_trainer_as_if_it_were_new(tmp_path):
    with closing(make_trainer()) as trainer:
        for name in "ab":
            trainer.reset(tmp_path / name)
            trainer.run()
        with pytest.raises(UserError, match="without a folder"):
            trainer.reset(None)
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_best_is_saved_on_strict_improvement_only_even_over_a_restart(tmp_path, monkeypatch):
    values, written = iter([0.5, 0.7, 0.7, math.nan, 0.6]), []
    monkeypatch.setattr("utils.training.loop.Trainer.evaluate", lambda _: {"score": next(values)})
    for until in range(1, 6):
        train(tmp_path, "train.eval_every=1", "train.best_metric=score", until=until)
        written += RunFolder(tmp_path).best.steps()
    assert written == [1, 2, 2, 2, 2]


def test_a_best_metric_that_is_not_evaluated_is_an_error(tmp_path):
    with pytest.raises(UserError, match="Did you mean loss"):
        train(tmp_path, "train.best_metric=los")
    losses = train(tmp_path, "train.best_metric=loss").state.history.values("eval", "metrics/loss")
    assert newest(tmp_path)["progress"]["best"] == min(losses) < max(losses)


def test_a_bad_batch_is_skipped_and_leaves_no_trace(tmp_path, capsys):
    before = train(tmp_path, "bad_steps=[3]", until=3).state.snapshot()
    after = train(tmp_path, "bad_steps=[3]", until=4).state.snapshot()
    for part in ("model", "average", "optimizer", "task"):
        torch.testing.assert_close(after[part], before[part], rtol=0, atol=0)
    assert "Skipped step 4" in capsys.readouterr().err
    assert rows(tmp_path)[-1]["skipped_steps"] == "1"


def test_several_bad_batches_stop_the_run_and_keep_the_good_checkpoint(tmp_path):
    settings = ("bad_steps=[3,4,5,6]", "train.max_skipped=4", "train.checkpoint_every=1")
    with pytest.raises(DamageError, match="4 steps in a row"):
        train(tmp_path, *settings, "train.keep_checkpoints=1")
    assert steps(tmp_path) == [3]


def test_an_exception_saves_the_last_finished_update(tmp_path, monkeypatch):
    train(tmp_path / "whole")
    monkeypatch.setenv("TOY_FAIL_AT", "7")
    with pytest.raises(RuntimeError, match="the toy broke"):
        train(tmp_path / "broken")
    assert steps(tmp_path / "broken")[-1] == 7
    monkeypatch.delenv("TOY_FAIL_AT")
    train(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    ("failing", "saved"), [("ema.Average.update", 3), ("loop.Trainer.evaluate", 5)]
)
def test_a_half_made_update_is_never_saved_and_a_missed_evaluation_is_made_up(
    tmp_path, monkeypatch, failing, saved
):
    train(tmp_path / "whole")
    train(tmp_path / "broken", until=3)
    with monkeypatch.context() as patch:
        patch.setattr(f"utils.training.{failing}", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(tmp_path / "broken")
    assert steps(tmp_path / "broken")[-1] == saved
    train(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_the_export_holds_the_averaged_parameters_and_buffers(tmp_path):
    train(tmp_path / "dry", "train.export=false")
    assert not list((tmp_path / "dry").glob("weights*"))
    train(tmp_path)
    average = newest(tmp_path)["average"]
    torch.testing.assert_close(load_file(tmp_path / "weights.safetensors"), average, rtol=0, atol=0)
    with np.load(tmp_path / "weights.npz") as arrays:
        assert all(np.array_equal(arrays[name], average[name]) for name in average)
    assert not torch.equal(average["1.running_mean"], newest(tmp_path)["model"]["1.running_mean"])


def test_a_run_records_itself(tmp_path):
    train(tmp_path, "train.profile_at=2")
    logs = tmp_path / "logs"
    assert Table(logs / "init_measurements.csv").rows()[0]["parameters"] == "65"
    assert json.loads((logs / "init_scalars.json").read_text())[0]["value"]["0.weight"] == [8, 4]
    assert [record["step"] for record in ArrayLog(logs / "training_metrics").read()] == [
        1,
        5,
        9,
        10,
    ]
    assert float(Table(logs / "timings.csv").rows()[0]["evaluation_seconds"]) > 0
    assert (logs / "curves.png").read_bytes().startswith(b"\x89PNG")
    launch = json.loads((tmp_path / "run.json").read_text())["launches"][0]
    assert torch.__version__.startswith(launch["versions"]["torch"])
    labels = {
        event["name"] for event in json.loads((logs / "trace-2.json").read_text())["traceEvents"]
    }
    assert {f"step {t}" for t in range(10)} & labels == {f"step {t}" for t in range(2, 7)}
    assert labels >= {"input", "update", "statistics"}
    assert EventAccumulator(str(logs / "train")).Reload().PluginTagToContent("hparams")
    assert not any(":" in path.name for path in tmp_path.rglob("*"))


def test_a_compiled_run_saves_weights_that_load_without_it(tmp_path, monkeypatch):
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda module: compile_(module, backend="aot_eager"))
    train(tmp_path, "compile=true", until=3)
    assert next(iter(newest(tmp_path)["model"])) == "0.weight"
    assert train(tmp_path).state.step == 10


def test_bfloat16_changes_the_arithmetic_but_not_the_stored_weights():
    full, half = (
        train(None, *NO_FOLDER, f"precision={name}").task.model[0].weight
        for name in ("float32", "bfloat16")
    )
    assert half.dtype == torch.float32
    assert 0 < (full - half).abs().max() < 0.05
