"""Real signals to real trainers."""

import os
import resource
import signal
import time

import psutil
import pytest

from tests.support.processes import finish, script, start, torchrun, wait_for
from tests.support.runs import assert_same_run, newest, rows, steps, toy_command, train

SLOW = {"TOY_PAUSE": "0.05"}
ENDLESS = ("train.steps=100000", "train.checkpoint_every=0")


def running(workdir, *overrides, **options):
    process = start(*toy_command(workdir, *ENDLESS, *overrides), **{"env": SLOW} | options)
    wait_for(lambda: len(rows(workdir)) >= 3, process)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_to_the_group_saves_and_exits_despite_workers(tmp_path, number):
    process = running(tmp_path / "run", "data.workers=2")
    os.killpg(process.pid, number)
    result, step = finish(process), steps(tmp_path / "run")[-1]
    assert f"Stopped at step {step}" in result.stdout
    assert "Traceback" not in result.stderr
    train(tmp_path / "run", *ENDLESS, until=step + 5)
    train(tmp_path / "whole", *ENDLESS, until=step + 5)
    assert_same_run(tmp_path / "run", tmp_path / "whole")


def test_sigusr1_saves_and_goes_on_and_a_second_trainer_is_refused(tmp_path):
    process = running(tmp_path)
    try:
        process.send_signal(signal.SIGUSR1)
        wait_for(lambda: len(steps(tmp_path)) == 2, process)
        wait_for(lambda: len(rows(tmp_path)) > steps(tmp_path)[-1] + 2, process)
        assert (
            "Another training job is running"
            in script(*toy_command(tmp_path, *ENDLESS), status=2).stderr
        )
    finally:
        process.kill()
    finish(process, -signal.SIGKILL)
    assert train(tmp_path, *ENDLESS, until=0).state.step == steps(tmp_path)[1]


def test_a_second_signal_exits_at_once(tmp_path):
    command = toy_command(tmp_path, "train.micro_batch_size=8")
    process = start(*command, env={"TOY_PAUSE": "1000"})
    assert any("Model:" in line for line in process.stderr)

    time.sleep(1)  # Into the first step, which never ends.

    def interrupted():
        process.send_signal(signal.SIGINT)
        return process.poll() is not None

    while not interrupted():
        time.sleep(0.5)
    finish(process, 128 + signal.SIGINT)
    assert steps(tmp_path) == [0]


@pytest.mark.parametrize("whole_job", [False, True])
def test_sigterm_to_torchrun_saves_at_a_step_that_all_agree_on(tmp_path, whole_job):
    process = running(tmp_path, "data.workers=1", launcher=torchrun(), env={"TOY_PAUSE": "0.5"})
    for member in psutil.Process(process.pid).children(recursive=True) if whole_job else ():
        member.terminate()
    process.terminate()
    result = finish(process, None)  # torchrun reports any signal as its own failure.
    assert f"Stopped at step {newest(tmp_path)['step']}" in result.stdout
    assert newest(tmp_path)["step"] == len(rows(tmp_path))
    assert "[rank" not in result.stderr


def test_a_write_that_fails_half_way_leaves_the_earlier_checkpoint(tmp_path):
    train(tmp_path, "train.summaries=false", until=3)
    size = next((tmp_path / "checkpoints/latest").glob("*3.pt")).stat().st_size
    result = script(
        *toy_command(tmp_path, "train.summaries=false"),
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, size // 2)),
    )
    assert result.stderr.splitlines()[-1].endswith("step-00000005.pt: File too large")
    assert newest(tmp_path)["step"] == 3
