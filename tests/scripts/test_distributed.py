"""Real gloo groups under torchrun, on loopback."""

import numpy as np
import pytest
import torch

from tests.support.processes import finish, free_port, script, start, torchrun
from tests.support.runs import assert_same_run, newest, rows, toy_command, train
from tests.support.toy_task import LABELS


def test_two_agents_get_the_gradient_and_the_evaluation_of_one_process(tmp_path):
    settings = (
        *("stochastic=false", "validation=101", "data.balanced=true", "train.batch_size=41"),
        *("train.micro_batch_size=7", "optimizer.lr=0", "optimizer.betas=[0, 0]"),
    )
    port = free_port()
    agents = [
        start(
            *toy_command(tmp_path / "two", *settings),
            launcher=torchrun(1, "--nnodes", 2, "--node-rank", rank, port=port),
        )
        for rank in range(2)
    ]
    assert ["Finished" in finish(agent).stdout for agent in agents] == [True, False]
    train(tmp_path / "one", *settings)
    one, two = newest(tmp_path / "one"), newest(tmp_path / "two")
    # With beta1 = 0, Adam's first moment is the last gradient.
    torch.testing.assert_close(two["optimizer"], one["optimizer"])
    assert one["optimizer"][0]["exp_avg"].abs().min() > 1e-4
    assert two["progress"]["evaluation"] == pytest.approx(one["progress"]["evaluation"])
    assert two["progress"]["evaluation"]["mean_index"] == 50
    assert len(rows(tmp_path / "two")) == 10
    seen, ranks = np.array(two["task"]["seen"]), np.array(two["task"]["ranks"])
    assert seen.tolist() == one["task"]["seen"]
    assert seen[ranks == 0][:20].tolist() != seen[ranks == 1][:20].tolist()
    assert [LABELS[seen[ranks == r]].mean() for r in (0, 1)] == pytest.approx([0.5, 0.5], abs=0.12)


def test_the_process_count_may_change_and_one_example_is_enough_to_evaluate(tmp_path):
    settings = ("stochastic=false", "validation=1")
    train(tmp_path / "mixed", *settings, "train.steps=3")
    script(*toy_command(tmp_path / "mixed", *settings, "train.steps=7"), launcher=torchrun())
    assert next(iter(newest(tmp_path / "mixed")["model"])) == "0.weight"
    assert newest(tmp_path / "mixed")["progress"]["evaluation"]["first_three"] == 1
    mixed, whole = (train(tmp_path / name, *settings).task for name in ("mixed", "whole"))
    assert mixed.seen == whole.seen
    torch.testing.assert_close(mixed.model.state_dict(), whole.model.state_dict())


def test_a_killed_process_is_restarted_and_the_run_ends_as_if_unbroken(tmp_path):
    # Three processes, because with two the order of a sum cannot matter.
    script(*toy_command(tmp_path / "whole"), launcher=torchrun(3))
    result = script(
        *toy_command(tmp_path / "killed"),
        launcher=torchrun(3, "--max-restarts", 1),
        env={"TOY_FAIL_AT": "7", "TOY_KILL_ONCE": str(tmp_path / "marker")},
    )
    assert "Resuming at step" in result.stderr
    assert_same_run(tmp_path / "whole", tmp_path / "killed")


def test_the_tracker_hears_from_every_process(tmp_path, tiny_config):
    settings = ("train.steps=4", "model.network.dropout=0", "train.sample_every=2")
    script(
        "train",
        "--config",
        tiny_config,
        "--workdir",
        tmp_path / "two",
        *settings,
        launcher=torchrun(),
    )
    train(tmp_path / "one", *settings, config=tiny_config)
    one, two = (newest(tmp_path / name)["task"]["tracker"] for name in ("one", "two"))
    assert one["visited"].sum() > 16
    torch.testing.assert_close(two, one, rtol=1e-3, atol=1e-5)
    assert (tmp_path / "two/samples/step-00000002/optimal.png").exists()


def test_gradients_cross_once_an_update_however_many_micro_batches(tmp_path):
    settings = ("stochastic=false", "train.micro_batch_size=1", "train.profile_at=2")
    script(*toy_command(tmp_path, *settings), launcher=torchrun())
    # Five updates, and between them four votes on whether to stop or save.
    assert (tmp_path / "logs/trace-2.json").read_text().count('"c10d::allreduce_"') == 5 + 4
