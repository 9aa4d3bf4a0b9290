"""Continuing a prompt with a causal language model, a token at a time."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from models.ardm.distributions import Categorical
from models.networks.language import LanguageModel
from models.networks.transformer import Cache


def keep_top(logits: Tensor, k: int) -> Tensor:
    """Rule out all but the k largest. 0 keeps all."""
    if not 0 < k < logits.shape[-1]:
        return logits
    top = logits.topk(k)
    return torch.full_like(logits, -math.inf).scatter_(-1, top.indices, top.values)


@torch.inference_mode()
def generate(
    model: LanguageModel,
    prompt: Sequence[int],
    generators: Sequence[np.random.Generator],  # One for each row.
    *,
    length: int,  # With the prompt.
    temperature: float,
    top_k: int,
    end: int | None,  # After this token a row emits zeros.
    cached: bool = True,
) -> Tensor:  # (rows, length)
    device = model.embedding.weight.device
    inputs = torch.zeros(len(generators), length + 1, dtype=torch.int64)  # 0 starts every text.
    inputs[:, 1 : len(prompt) + 1] = torch.tensor(prompt, dtype=torch.int64)
    uniform = torch.from_numpy(np.stack([rng.random((length, 2)) for rng in generators]))
    cache, finished = Cache(length) if cached else None, torch.zeros(len(inputs), dtype=torch.bool)
    for t in range(len(prompt), length):
        new = inputs[:, cache.length if cache else 0 : t + 1].to(device)
        logits = model.logits(model.features(new, cache=cache)[:, -1])
        tokens = Categorical(keep_top(logits, top_k)).sample(uniform[:, t], temperature)
        inputs[:, t + 1] = tokens.masked_fill(finished, 0)
        if end is not None and (finished := finished | (tokens == end)).all():
            break
    return inputs[:, 1:]
