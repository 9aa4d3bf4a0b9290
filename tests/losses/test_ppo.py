import math

import pytest
import torch

from losses.ppo import PpoConfig, PpoObjective, advantages, with_targets
from models.networks.policy import PolicyConfig, PolicyNetwork
from utils.tuning.controls import Interface


def test_advantages():
    found = advantages(torch.tensor([1.0, 0]), torch.tensor([0.5, 0.25]), PpoConfig())
    assert found.tolist() == pytest.approx([0.5125, -0.25])


def test_the_loss_by_hand_with_padding_and_a_wild_reward():
    config, real = PpoConfig(gae_lambda=1), torch.tensor([[True, True, False]])
    episodes = {"observations": torch.zeros(1, 3, 1), "actions": torch.tensor([[[0], [1], [0]]])}
    episodes |= {"rewards": torch.tensor([[0.5, 7.0, 0.9]]), "real": real}
    batch = with_targets(lambda _: (torch.zeros(1, 3, 1, 2), torch.zeros(1, 3)), episodes, config)
    assert batch["returns"].tolist() == [[0.5, 0, 0]]
    assert batch["advantages"][real].tolist() == pytest.approx([1, -1])

    logits = torch.tensor([0.8, 0.2]).log().expand(1, 3, 1, 2)
    outcome = PpoObjective(lambda _: (logits, torch.full((1, 3), 0.4)), config)(batch)
    gain = (min(1.6, 1.1) + min(-0.4, -0.9)) / 2
    value_loss = (max(0.1**2, 0.4**2) + max(0.4**2, 0.1**2)) / 2
    entropy = -0.8 * math.log(0.8) - 0.2 * math.log(0.2)
    assert (outcome.loss[0] / outcome.loss[1]).item() == pytest.approx(
        value_loss - gain - 0.1 * entropy, abs=1e-6
    )
    assert outcome.metrics["kl"][0].item() == pytest.approx(-math.log(1.6 * 0.4))


def test_it_learns_to_act_on_what_it_observes():
    torch.manual_seed(0)
    config, interface = PpoConfig(), Interface(metrics=[("eval", "x")], multipliers=(1, 2))
    model = PolicyNetwork(PolicyConfig(width=16, mlp=16), interface)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(20):
        cues = torch.randint(2, (32, 2, 1))
        actions = torch.distributions.Categorical(logits=model(10.0 * cues)[0]).sample()
        rewards = (actions == cues)[..., 0] / 2
        episodes = {"observations": 10.0 * cues, "actions": actions, "rewards": rewards}
        batch = with_targets(model, episodes | {"real": rewards < 9}, config)
        for _ in range(5):
            optimizer.zero_grad()
            PpoObjective(model, config)(batch).loss[0].backward()
            optimizer.step()
    assert 2 * rewards.mean() > 0.85
