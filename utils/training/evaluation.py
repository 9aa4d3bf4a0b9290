"""Evaluation that counts each example once, however many processes share it."""

import torch
from torch import nn

from utils.console import progress
from utils.errors import UserError
from utils.training.distributed import World
from utils.training.loader import to_device
from utils.training.task import Task
from utils.training.totals import Totals


def spread_indices(count: int, limit: int | None) -> list[int]:
    """At most `limit` indices, evenly spaced, since a split is often sorted by class."""
    taken = count if limit is None else min(count, limit)
    return [i * count // taken for i in range(taken)]


@torch.no_grad()
def evaluate(
    task: Task,
    model: nn.Module,
    split: str,
    *,
    batch_size: int,
    limit: int | None = None,
    world: World = World(),
    show_progress: bool = False,
) -> dict[str, float]:
    indices = spread_indices(task.count(split), limit)
    if not indices:
        raise UserError(f"The {split} split has no examples. Add data, or use another split.")
    share = world.share(len(indices))
    device = next(model.parameters()).device
    own = Totals()
    was_training = model.training
    model.eval()
    try:
        with progress(len(share), "evaluating", "example", show=show_progress) as bar:
            mine = indices[share.start : share.stop]
            for batch in task.evaluation_batches(split, mine, batch_size):
                own.add(task.score(model, to_device(batch, device)))
                bar.update(len(next(iter(batch.values()))))
    finally:
        model.train(was_training)
    everyone = Totals()
    for pairs in world.gather(own.pairs):
        everyone.add(pairs)
    return task.summarise(everyone.means(), len(indices))
