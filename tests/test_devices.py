"""The paths that a GPU takes. Each test also runs on the CPU, as far as it can."""

import json
from contextlib import closing, contextmanager

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from tasks.registry import build_task, load_config, prepare_run
from tests.support import ardms
from tests.support.archives import methods
from tests.support.inputs import blobs
from tests.support.processes import call
from tests.support.runs import TOY, assert_same_run, newest, train
from tests.support.tasks import TASKS, write_config
from utils.training import devices
from utils.training.loop import ANNOUNCED_STEPS, Trainer

CUDA = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=CUDA)])


class NoWaiting(TorchFunctionMode):
    """Refuses the calls that would make the host wait, were the tensors on a GPU."""

    WAITS = (
        *("item", "tolist", "numpy", "cpu", "__bool__", "__float__", "__int__", "__index__"),
        *("nonzero", "unique", "bincount", "masked_select", "new_tensor", "unravel_index"),
    )

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in self.WAITS or (function is torch.tensor and "device" in kwargs):
            raise RuntimeError(f"{function.__name__} is a synchronizing operation")
        return function(*args, **kwargs or {})


@contextmanager
def no_waiting(device):
    if device == "cpu":
        with NoWaiting():
            yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def step_without_waiting(config, workdir, device, *overrides):
    quiet = ("train.steps=20", "train.eval_every=99", "train.log_every=99", "train.sample_every=0")
    settings = load_config(config, [*quiet, "train.checkpoint_every=0", *overrides])
    prepare_run(settings, workdir)
    task, device = build_task(settings, workdir=workdir), devices.choose_device(device)
    with closing(Trainer(task, settings, device)) as trainer:
        update, guarded = trainer._update, []

        def guarded_update(batch):
            if trainer.state.step < ANNOUNCED_STEPS:
                return update(batch)
            with no_waiting(device.type):
                guarded.append(update(batch))

        trainer._update = guarded_update
        trainer.reset(workdir)
        trainer.run(until=ANNOUNCED_STEPS + 4)
    assert (len(guarded), trainer.state.progress.skipped) == (4, 0)


@on_each_device
@pytest.mark.parametrize("task", TASKS)
def test_no_update_waits_for_the_device(task, device, tiny_config, tmp_path):
    config = write_config(task, tmp_path, tiny_config)
    options = (
        "precision=bfloat16",
        "diagnostics.variance.ema_beta=0.9",
        "train.micro_batch_size=3",
    )
    step_without_waiting(config, tmp_path / "run", device, *options)


@on_each_device
@pytest.mark.parametrize("case", ardms.CASES)
def test_no_network_or_head_waits_for_the_device(case, device, tiny_config, tmp_path):
    model, space = ardms.CASES[case]
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(2, size=(30, *space.shape)))
    kind = "image" if space.kind == "image" else "array"
    data = {"source": "arrays", "root": str(tmp_path / "x.npy"), "kind": kind, "levels": 5}
    options = (f"data={json.dumps(data)}", f"model={json.dumps(model)}")
    step_without_waiting(tiny_config, tmp_path / "run", device, *options)


@on_each_device
def test_an_objective_that_waits_is_noticed(device, tmp_path):
    with pytest.raises(RuntimeError, match="synchronizing"):
        step_without_waiting(TOY, tmp_path, device)


def test_reading_figures_late_changes_nothing(tmp_path, monkeypatch):
    options = ("train.steps=30", "train.log_every=20", "train.eval_every=0", "bad_steps=[7,8,22]")
    train(tmp_path / "late", *options, "train.checkpoint_every=0")
    monkeypatch.setattr("utils.training.ledger._MOST_PENDING", 1)
    train(tmp_path / "at once", *options, "train.checkpoint_every=0")
    assert_same_run(tmp_path / "late", tmp_path / "at once")
    assert newest(tmp_path / "late")["progress"]["skipped"] == 3


@on_each_device
def test_a_run_moves_between_devices_and_layouts(device, tiny_config, tmp_path, monkeypatch):
    def train_on(device, workdir, steps):
        options = (
            f"device={device}",
            "model.network.dropout=0",
            "schedule={}",
            "optimizer.eps=1e-4",
        )
        call(
            "train", "--config", tiny_config, "--workdir", workdir, f"train.steps={steps}", *options
        )

    train_on("cpu", tmp_path / "still", 9)
    train_on("cpu", tmp_path / "moved", 3)
    with monkeypatch.context() as patch:
        patch.setattr(devices, "_CHANNELS_LAST", ("cpu", "cuda"))
        train_on(device, tmp_path / "moved", 6)
    assert not all(
        weight.is_contiguous() for weight in newest(tmp_path / "moved")["model"].values()
    )
    train_on("cpu", tmp_path / "moved", 9)
    still, moved = (newest(tmp_path / name)["model"] for name in ("still", "moved"))
    torch.testing.assert_close(moved, still, atol=1e-3, rtol=0)


@on_each_device
def test_files_cross_between_the_device_and_the_cpu(device, tiny_config, tmp_path):
    run, picture = ("--workdir", tmp_path / "run"), np.hstack([*blobs(6)])
    options = (
        f"device={device}",
        f"compile={device == 'cuda'}",
        "precision=bfloat16",
        "train.steps=150",
    )
    call("train", "--config", tiny_config, *run, *options)
    call("evaluate", *run, "--budget", 5)
    (tmp_path / "a.pgm").write_bytes(content := b"P5 48 8 255\n" + picture.tobytes())
    archives = {name: tmp_path / f"{name}.ardm" for name in (device, "cpu")}
    for name, archive in archives.items():
        call("compress", *run, tmp_path / "a.pgm", "-o", archive, "--device", name)
        assert methods(archive.read_bytes()) == {"MODEL"}
    for name, archive in zip(reversed(archives), archives.values(), strict=True):
        call("compress", *run, "-d", archive, "-o", tmp_path / name, "--device", name)
        assert (tmp_path / name).read_bytes() == content
