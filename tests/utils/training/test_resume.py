import errno
import os
import shutil

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.inputs import blobs
from tests.support.runs import assert_same_run, newest, rows, steps, train
from utils.errors import DamageError, UserError
from utils.training.records import ArrayLog
from utils.training.run_folder import RunFolder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("workers", [0, 2])
def test_an_ardm_stopped_mid_epoch_equals_an_unbroken_one(tmp_path, tiny_config, trained, workers):
    for until in (3, 13, None):
        train(tmp_path, f"data.workers={workers}", until=until, config=tiny_config)
    assert newest(tmp_path)["task"]["tracker"]["history"]
    assert_same_run(tmp_path, trained)


def test_buffers_and_dropout_resume_exactly_and_a_run_may_grow(tmp_path):
    train(tmp_path / "whole", "train.steps=6", "train.eval_every=0")
    for length in (3, 6):
        train(tmp_path / "parts", f"train.steps={length}", "train.eval_every=0")
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[content.index(torch.load(path)["model"]["0.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:999]),
        lambda path: path.write_bytes(b"garbage"),
        lambda path: torch.save({"version": 1}, path),
        flip_a_weight,
    ],
)
def test_a_damaged_checkpoint_is_passed_over_and_no_row_is_doubled(tmp_path, capsys, damage):
    train(tmp_path / "whole")
    run = shutil.copytree(tmp_path / "whole", tmp_path / "run")
    damage(RunFolder(run).latest.path(10))
    train(run)
    assert "step-00000010.pt is unreadable" in (messages := capsys.readouterr().err)
    assert "Resuming at step 5" in messages
    assert_same_run(tmp_path / "whole", run)
    events = EventAccumulator(str(run / "logs/train")).Reload()
    assert [event.step for event in events.Scalars("loss")] == list(range(1, 11))
    assert [r["step"] for r in ArrayLog(run / "logs/training_metrics").read()] == [1, 5, 9, 10]


@pytest.mark.parametrize("loss", ["unreadable", "deleted", "ignored"])
def test_training_never_starts_afresh_over_a_run(tmp_path, loss):
    train(tmp_path)
    for path in (tmp_path / "checkpoints/latest").iterdir() if loss != "ignored" else ():
        path.write_bytes(b"") if loss == "unreadable" else path.unlink()
    before = contents(tmp_path)
    with pytest.raises(
        DamageError if loss == "unreadable" else UserError, match="another --workdir"
    ):
        train(tmp_path, f"train.restore={loss != 'ignored'}")
    assert contents(tmp_path) == before


def test_a_folder_with_someone_elses_config_is_left_alone(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(UserError, match="not a run folder"):
        train(tmp_path)
    assert list(contents(tmp_path).values()) == [b"mine"]


class Payload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_strangers_checkpoint_cannot_run_code(tmp_path):
    torch.save({"version": 1, "step": Payload(tmp_path / "ran")}, tmp_path / "theirs.pt")
    np.savez(tmp_path / "theirs.npz", weight=np.array([Payload(tmp_path / "ran")]))
    for name in ("theirs.pt", "theirs.npz"):
        with pytest.raises(DamageError, match="unreadable"):
            train(tmp_path / "run", init_checkpoint=tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_init_checkpoint(tmp_path):
    train(tmp_path / "source")
    five = RunFolder(tmp_path / "source").latest.path(5)
    started = train(tmp_path / "a", init_checkpoint=five, until=0).state
    assert (started.step, len(started.history.get("eval", "metrics/loss"))) == (5, 2)
    assert train(tmp_path / "source", init_checkpoint=five, until=0).state.step == 10
    for suffix in ("safetensors", "npz"):
        flat = train(
            tmp_path / suffix, init_checkpoint=tmp_path / f"source/weights.{suffix}", until=0
        )
        assert flat.state.step == 0
        torch.testing.assert_close(
            flat.task.model.state_dict(), newest(tmp_path / "source")["average"]
        )
    with pytest.raises(UserError, match=r"missing\.pt"):
        train(tmp_path / "b", init_checkpoint=tmp_path / "missing.pt")
    assert not (tmp_path / "b").exists()


def test_an_init_checkpoint_that_leaves_nothing_to_train_is_refused(tmp_path):
    train(tmp_path / "source")
    with pytest.raises(UserError, match="nothing left to train"):
        train(tmp_path / "new", init_checkpoint=RunFolder(tmp_path / "source").latest.path(10))


def test_a_best_checkpoint_newer_than_the_latest_gives_way_to_no_worse_one(tmp_path):
    settings = ("train.best_metric=loss", "train.best_mode=min", "train.checkpoint_every=0")
    train(tmp_path, *settings)
    (best,) = RunFolder(tmp_path).best.steps()
    RunFolder(tmp_path).latest.path(10).unlink()
    train(tmp_path, *settings, until=2)
    assert RunFolder(tmp_path).best.steps() == [best] != [1]


def test_a_launch_that_never_took_a_step_may_be_replaced(tmp_path):
    train(tmp_path, "stochastic=false", until=0)
    assert train(tmp_path).state.step == 10


def test_changed_settings_are_listed_and_need_a_flag(tmp_path):
    train(tmp_path, until=5)
    before = contents(tmp_path)
    with pytest.raises(
        UserError, match=r"optimizer.lr: 0.01 -> 0.5; seed: 0 -> 1; train.steps: 10 -> 8"
    ):
        train(tmp_path, "optimizer.lr=0.5", "seed=1", "train.steps=8")
    assert contents(tmp_path) == before
    train(tmp_path, "train.steps=12", "train.log_every=2", "train.checkpoint_every=3", until=6)
    trainer = train(tmp_path, "optimizer.lr=0.5", "optimizer.weight_decay=0.1", allow_changes=True)
    assert rows(tmp_path)[-1]["learning_rate"] == "0.5"
    assert trainer.updater.optimizer.param_groups[0]["weight_decay"] == 0.1


def test_data_may_move_but_not_change(run, tiny_config, tmp_path):
    images, moved = blobs(60), f"data.root={tmp_path}/moved.npz"
    np.savez(tmp_path / "moved.npz", images=images, labels=np.arange(60) % 3)
    train(run, moved, config=tiny_config)
    images[31, 4, 4] ^= 1
    np.savez(tmp_path / "moved.npz", images=images, labels=np.arange(60) % 3)
    with pytest.raises(UserError, match="data fingerprint"):
        train(run, moved, config=tiny_config)


def test_another_network_is_refused_even_with_the_flag(run, tiny_config):
    before = contents(run)
    for allow, cause in ((False, "model.network.widths"), (True, "another network")):
        with pytest.raises(UserError, match=cause):
            train(run, "model.network.widths=[8, 8]", config=tiny_config, allow_changes=allow)
    assert contents(run) == before


def test_only_the_newest_checkpoints_are_kept(tmp_path):
    train(tmp_path / "steps", "train.checkpoint_every=2", "train.keep_checkpoints=3")
    assert steps(tmp_path / "steps") == [6, 8, 10]
    train(tmp_path / "seconds", "train.checkpoint_every=0", "train.checkpoint_seconds=1e-9")
    assert steps(tmp_path / "seconds") == [6, 7, 8, 9, 10]


def test_a_full_disk_leaves_the_earlier_checkpoint(tmp_path, monkeypatch):
    train(tmp_path, "train.keep_checkpoints=1", until=3)

    def half_save(_, file):
        file.write(b"PK half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(torch, "save", half_save)
    with pytest.raises(OSError, match="No space left"):
        train(tmp_path, "train.keep_checkpoints=1")
    assert os.listdir(tmp_path / "checkpoints/latest") == ["step-00000003.pt"]
    assert newest(tmp_path)["step"] == 3
