import json
import math
import shutil

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import ardm
from tests.support.processes import ROOT, call, script, torchrun
from tests.support.runs import TOY, assert_same_run, newest, rows, toy_command, train
from tests.support.tasks import TASKS, write_config, write_tuning
from utils.training.loop import Trainer

ALL_CONTROLS = (
    "interface.controls=[{start: 0.01}, {name: weight_decay_rate, start: 0.1},"
    " {name: momentum, start: 0.8, bounds: [0.5, 0.99], flip: true},"
    " {name: dropout, start: 0.2, bounds: [0.01, 0.9]}]"
)


@pytest.fixture
def config(tmp_path):
    return write_tuning(TOY, tmp_path)


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_the_environment_follows_gymnasium(config, tmp_path):
    environment = ardm.tuning_environment(config, tmp_path)
    check_env(environment)
    environment.reset(seed=1)
    assert [environment.step([2])[2] for _ in range(2)] == [False, True]
    assert environment.trainer.state.step == 4
    with pytest.raises(ardm.UserError, match="reset"):
        environment.step([2])


@pytest.mark.parametrize(
    ("scores", "rewards"), [([0.1, 0.4, 0.3], [0.3, -0.1]), ([0.1, math.nan, 0.3], [0, 0])]
)
def test_the_reward_is_the_metrics_change(config, tmp_path, monkeypatch, scores, rewards):
    scores = iter(scores)
    monkeypatch.setattr(Trainer, "evaluate", lambda _: {"loss": next(scores)})
    environment = ardm.tuning_environment(config, tmp_path, "environment.reward_mode=max")
    assert environment.reset()[0][1] == 0.1
    steps = [environment.step([0]) for _ in range(2)]
    assert [step[1] for step in steps] == pytest.approx(rewards)
    assert all(step[0] in environment.observation_space for step in steps)


def test_each_control_reaches_the_optimiser_or_the_model(config, tmp_path):
    environment = ardm.tuning_environment(config, tmp_path, ALL_CONTROLS)

    def weights_after(action):
        environment.reset(seed=0)
        environment.step(action)
        return environment.trainer.task.model[0].weight.detach().clone()

    still = weights_after([2, 2, 2, 2])
    assert still.equal(weights_after([2, 2, 2, 2]))
    assert not any(still.equal(weights_after(2 + 2 * one)) for one in np.eye(4, dtype=int))
    weights_after([4, 4, 4, 4])
    group = environment.trainer.updater.optimizer.param_groups[0]
    found = (
        group["lr"],
        group["weight_decay"],
        group["betas"][0],
        environment.trainer.task.model[2].p,
    )
    assert found == pytest.approx((0.015, 0.15, 0.7, 0.3))


def test_kept_episodes_are_numbered_after_the_highest(config, tmp_path):
    environment = ardm.tuning_environment(config, tmp_path, "environment.keep_runs=true")
    environment.reset()
    for name in ("7", "notes"):
        (tmp_path / "episodes" / name).mkdir()
    environment.reset()
    environment.close()
    assert sorted(f.parent.name for f in tmp_path.glob("episodes/*/run.json")) == ["0", "8"]


def test_ppo_resumes_in_the_middle_of_an_epoch_and_stops_early(config, tmp_path):
    train(tmp_path / "a", config=config)
    train(tmp_path / "b", config=config, until=2)
    train(tmp_path / "b", config=config)
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert newest(tmp_path / "a")["task"]["optimizer_steps"] == 6
    train(tmp_path / "c", "ppo.target_kl=1e-3", "optimizer.lr=3", config=config)
    assert 2 <= newest(tmp_path / "c")["task"]["optimizer_steps"] < 6


@pytest.mark.parametrize("task", TASKS)
def test_any_task_can_be_tuned_and_then_steered(task, tmp_path, tiny_config):
    plain = write_config(task, tmp_path, tiny_config)
    changes = {"association": None} if task == "classification" else {}
    train(tmp_path / "policy", "train.steps=1", config=write_tuning(plain, tmp_path, **changes))
    steer = f"schedule={{name: policy, policy: {tmp_path}/policy}}"
    options = (steer, "optimizer.lr=4e-3", "train.steps=4", "train.eval_every=2")
    command = ("train", "--config", plain, "--workdir", tmp_path / "run", *options)
    if changes:  # When adapting, the loss that this policy observes is the target's.
        assert "target's labels" in call(*command, status=2).stderr
    call(*command, *(f"{key}=null" for key in changes))
    steps, rates = zip(
        *newest(tmp_path / "run")["history"]["train"]["training/learning_rate"], strict=True
    )
    assert (steps, rates[0]) == ((0, 2, 4), 4e-3)
    assert round(rates[1] / rates[0], 2) in (0.67, 0.8, 1, 1.25, 1.5)


def test_a_steered_run_resumes_without_the_tuning_run(config, tmp_path):
    train(tmp_path / "policy", ALL_CONTROLS, "model.vocabulary=8", config=config)
    steer = (f"schedule={{name: policy, policy: {tmp_path}/policy}}", "train.eval_every=2")
    train(tmp_path / "a", *steer)
    train(tmp_path / "b", *steer, until=0)
    train(tmp_path / "b", *steer, until=5)
    shutil.rmtree(tmp_path / "policy")
    train(tmp_path / "b", *steer)
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert len({row["momentum"] for row in rows(tmp_path / "a")}) > 1
    (tmp_path / "policy").mkdir()
    for change, message in (("train.eval_every=3", "2 -> 3"), ("schedule.policy=x", "follows")):
        assert message in call(*toy_command(tmp_path / "b", *steer, change), status=2).stderr
    (tmp_path / "policy").rmdir()
    assert "own copy" in call(*toy_command(tmp_path / "b", *steer, "schedule.policy=moved")).stderr
    assert "holds no tuning run" in call(*toy_command(tmp_path / "c", *steer), status=2).stderr


def test_two_processes_share_the_episodes_and_follow_a_policy(config, tmp_path):
    command = [*toy_command(tmp_path / "two"), "--config", config]
    script(*command, launcher=torchrun())
    train(tmp_path / "one", config=config)
    one, two = (newest(tmp_path / name)["task"]["episodes"] for name in ("one", "two"))
    torch.testing.assert_close(one["rewards"], two["rewards"])
    steer = f"schedule={{name: policy, policy: {tmp_path}/two}}"
    script(*toy_command(tmp_path / "steered", steer), launcher=torchrun())
    assert len({row["learning_rate"] for row in rows(tmp_path / "steered")}) > 1


def test_the_bundled_config_trains_and_is_evaluated_beside_its_baselines(tmp_path):
    short = (
        "train.steps=2",
        "train.batch_size=2",
        "environment.actions=2",
        "evaluation.episodes=2",
    )
    call("train", "--config", ROOT / "configs/tune_lr.yaml", "--workdir", tmp_path, *short)
    report = json.loads(call("evaluate", "--workdir", tmp_path, "--json").stdout)
    assert report["gain_over_constant"] == pytest.approx(report["policy"] - report["constant"])
    assert report["gain_over_random_stderr"] >= 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["interface.metrics=[[eval, metrics/lost]]"], "Did you mean metrics/loss?"),
        (["environment.reward=[eval, metrics/accuracy]"], "records no metrics/accuracy"),
        (["interface.controls=[{name: beta}]"], "learning_rate"),
        ([ALL_CONTROLS, "tuned.stochastic=false"], "no dropout to control"),
        (["tuned.optimiser={}"], "In tuned: Unknown key optimiser"),
    ],
)
def test_mistakes_are_named_before_training(config, tmp_path, overrides, message):
    said = call("train", "--config", config, "--workdir", tmp_path / "run", *overrides, status=2)
    assert message in said.stderr
    assert not (tmp_path / "run/checkpoints").exists()


def test_an_episode_that_diverges_goes_on_to_its_end(config, tmp_path):
    environment = ardm.tuning_environment(config, tmp_path, "tuned.train.ema_decay=null")
    environment.reset(seed=0)
    environment.trainer.task.model[0].weight.data.fill_(math.nan)
    steps = [environment.step([2]) for _ in range(2)]
    assert [(s[0][:2].tolist(), s[1], s[2]) for s in steps] == [
        ([0, 0], 0, False),
        ([0, 0], 0, True),
    ]


def test_what_a_policy_observes_does_not_depend_on_the_logging(tmp_path):
    histories = [train(tmp_path / str(n), f"train.log_every={n}").state.history for n in (1, 3)]
    assert histories[0].state_dict() == histories[1].state_dict()
