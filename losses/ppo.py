"""Proximal policy optimisation (Schulman et al., 2017). A row of a batch is an episode.

observations                       (B, T, columns)
actions, log_chances               (B, T, controls)  as they were drawn
values, returns, advantages, real  (B, T)            `real` is false on padding
total_reward                       (B,)
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from utils.config import NonNegative, Positive, Section
from utils.training.task import Batch, Outcome

Share = Annotated[float, Field(ge=0, le=1)]


class PpoConfig(Section):
    episodes: Positive | None = None  # Collected each epoch. By default, `train.batch_size`.
    updates: Positive = 10  # Each epoch, at most.
    gamma: Share = 1.0
    gae_lambda: Share = 0.95
    clip: NonNegative = 0.1
    value_weight: NonNegative = 1.0
    entropy_weight: NonNegative = 0.1
    target_kl: NonNegative = 0.1
    reward_limit: NonNegative = 1.0  # A larger reward is taken for a fault, and zeroed.


def discounted(terms: Tensor, factor: float) -> Tensor:
    """Each step's sum of the terms from there on, along the last axis."""
    sums = terms.clone()
    for t in range(terms.shape[-1] - 2, -1, -1):
        sums[..., t] += factor * sums[..., t + 1]
    return sums


def advantages(rewards: Tensor, values: Tensor, config: PpoConfig) -> Tensor:
    """Not yet standardised. The value after the last step is 0."""
    following = torch.cat([values[..., 1:], torch.zeros_like(values[..., :1])], dim=-1)
    return discounted(rewards + config.gamma * following - values, config.gamma * config.gae_lambda)


def _log_chances(logits: Tensor, actions: Tensor) -> Tensor:
    return logits.log_softmax(dim=-1).gather(-1, actions[..., None])[..., 0]


@torch.no_grad()
def with_targets(model: nn.Module, episodes: Batch, config: PpoConfig) -> Batch:
    """Add what the loss needs to freshly played `observations`, `actions`, `rewards` and `real`."""
    real, rewards = episodes["real"], episodes["rewards"]
    rewards = torch.where(real & (rewards.abs() <= config.reward_limit), rewards, 0.0)
    logits, values = model(episodes["observations"])
    raw = advantages(rewards, values * real, config)
    return episodes | {
        "log_chances": _log_chances(logits, episodes["actions"]),
        "values": values,
        "returns": discounted(rewards, config.gamma),
        "advantages": (raw - raw[real].mean()) / (raw[real].std(correction=0) + 1e-8),
        "total_reward": rewards.sum(dim=1),
    }


class PpoObjective(nn.Module):
    def __init__(self, model: nn.Module, config: PpoConfig) -> None:
        super().__init__()
        self.model, self._config = model, config

    def forward(self, batch: Batch) -> Outcome:
        config, real, old = self._config, batch["real"], batch["values"]
        logits, values = (output.to(old.dtype) for output in self.model(batch["observations"]))
        change = _log_chances(logits, batch["actions"]) - batch["log_chances"]
        ratio, advantage = change.exp(), batch["advantages"][..., None]
        gain = torch.minimum(
            ratio * advantage, ratio.clamp(1 - config.clip, 1 + config.clip) * advantage
        )
        held = old + (values - old).clamp(-config.clip, config.clip)
        terms = {
            "value_loss": torch.maximum(*((v - batch["returns"]).square() for v in (values, held))),
            "entropy": -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1).mean(-1),
            "kl": -change.mean(dim=-1),
        }
        loss = config.value_weight * terms["value_loss"] - config.entropy_weight * terms["entropy"]
        count = real.sum()
        metrics = {name: ((term.detach() * real).sum(), count) for name, term in terms.items()}
        reward = (batch["total_reward"].sum(), len(real))
        return Outcome(
            (((loss - gain.mean(dim=-1)) * real).sum(), count), {"reward": reward, **metrics}
        )
