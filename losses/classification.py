"""Cross-entropy on labelled images, with the association to unlabelled ones if there are any.

x          (B, 3, H, W)  labelled images
label      (B,)
smoothing  (B,)          the share of each label that is spread over all classes
target     (B, 3, H, W)  unlabelled images, when adapting
step       (B,)          the update number
epoch      (B,)
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from losses.association import AssociationConfig, walker_and_visit
from utils.training.task import Batch, Outcome, Ratio


def smoothed_cross_entropy(logits: Tensor, labels: Tensor, smoothing: Tensor) -> Tensor:
    """Per example, against (1 - s) one-hot + s / K."""
    log_chances = logits.log_softmax(dim=1)
    hard = F.nll_loss(log_chances, labels, reduction="none")
    return (1 - smoothing) * hard - smoothing * log_chances.mean(dim=1)


class ClassificationObjective(nn.Module):
    def __init__(self, model: nn.Module, association: AssociationConfig | None) -> None:
        super().__init__()
        self.model, self._association = model, association

    def forward(self, batch: Batch) -> Outcome:
        labels, count, settings = batch["label"], len(batch["label"]), self._association
        # One pass over both domains, so that BatchNorm learns their joint statistics.
        images = torch.cat([batch["x"], batch["target"]]) if settings else batch["x"]
        embeddings, logits = (output.to(images.dtype) for output in self.model(images))
        loss = smoothed_cross_entropy(logits[:count], labels, batch["smoothing"]).sum()
        totals = {
            "accuracy": (logits[:count].argmax(dim=1) == labels).sum(),
            "epoch": batch["epoch"].sum(),
        }
        if settings:
            walker, visit = walker_and_visit(embeddings[:count], labels, embeddings[count:])
            totals |= {"cross_entropy": loss, "walker": count * walker, "visit": count * visit}
            both = settings.walker_weight * walker + settings.visit_weight * visit
            loss = loss + count * settings.strength(batch["step"][0]) * both
        return Outcome((loss, count), {k: (total.detach(), count) for k, total in totals.items()})


def score_sequences(model: nn.Module, batch: Batch) -> dict[str, Ratio]:
    """For a batch of `tokens` (B, length) and their `label` (B,)."""
    logits, labels = model(batch["tokens"]), batch["label"]
    right = (logits.argmax(dim=1) == labels).sum()
    nats = F.cross_entropy(logits, labels, reduction="sum")
    return {"accuracy": (right, len(labels)), "loss": (nats, len(labels))}


class SequenceObjective(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Outcome:
        scores = score_sequences(self.model, batch)
        return Outcome(scores["loss"], {"accuracy": scores["accuracy"]})
