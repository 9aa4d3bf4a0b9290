"""Next-token cross-entropy, per token that is not padding.

inputs, targets  (B, length)  a target of 0 is not scored
segments, positions           only if rows hold several texts
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from utils.training.task import Batch, Outcome, Ratio

MAX_PERPLEXITY = 1e4


def perplexity(nats: float) -> float:
    return MAX_PERPLEXITY if nats > math.log(MAX_PERPLEXITY) else math.exp(nats)


def token_losses(logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """Summed nats: plain, and as the divergence from a target that keeps 1 - s."""
    log_chances = logits.flatten(0, -2).log_softmax(dim=1)
    real = targets.flatten() != 0
    plain = F.nll_loss(log_chances, targets.flatten(), ignore_index=0, reduction="sum")
    if not smoothing:
        return plain, plain
    kept, each = 1 - smoothing, smoothing / (logits.shape[-1] - 1)
    entropy = -kept * math.log(kept) - smoothing * math.log(each)
    others = -(log_chances.sum(dim=1) * real).sum() - plain
    return plain, kept * plain + each * others - entropy * real.sum()


def score_tokens(
    model: nn.Module, batch: Batch, smoothing: float
) -> tuple[Ratio, dict[str, Ratio]]:
    """The loss to minimise, and the figures to report, which are never smoothed."""
    logits = model(batch["inputs"], batch.get("segments"), batch.get("positions"))
    logits, targets = logits.to(torch.promote_types(logits.dtype, torch.float32)), batch["targets"]
    plain, smoothed = token_losses(logits, targets, smoothing)
    count, right = (targets != 0).sum(), ((logits.argmax(dim=-1) == targets) & (targets != 0)).sum()
    return (smoothed, count), {"loss": (plain.detach(), count), "accuracy": (right, count)}


class LanguageObjective(nn.Module):
    def __init__(self, model: nn.Module, smoothing: float) -> None:
        super().__init__()
        self.model, self._smoothing = model, smoothing

    def forward(self, batch: Batch) -> Outcome:
        return Outcome(*score_tokens(self.model, batch, self._smoothing))
