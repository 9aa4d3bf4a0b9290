import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from losses.language import LanguageObjective, perplexity, token_losses
from tasks.registry import load_config
from tests.support.processes import ROOT
from utils.training.schedules import build_schedule


def test_equal_logits():
    plain, smoothed = token_losses(torch.zeros(1, 3, 4), torch.tensor([[3, 1, 0]]), 0.1)
    assert smoothed.item() / 2 == pytest.approx(0.951350, abs=1e-5)
    assert perplexity(plain.item() / 2) == pytest.approx(4)
    assert perplexity(20) == perplexity(1e9) == 10_000


def test_smoothing_is_a_divergence_and_is_not_reported():
    model, tokens = nn.Embedding(5, 5), torch.tensor([[3, 1, 4, 0]])
    objective = LanguageObjective(lambda inputs, *_: model(inputs), 0.2)
    outcome = objective({"inputs": tokens, "targets": tokens})
    logits, real = model(tokens)[0, :3], tokens[0, :3]
    wanted = 0.05 + 0.75 * F.one_hot(real, 5)
    divergence = F.kl_div(logits.log_softmax(1), wanted, reduction="sum")
    assert (outcome.loss[0].item(), outcome.loss[1]) == (pytest.approx(divergence.item()), 3)
    plain = F.cross_entropy(logits, real, reduction="sum")
    assert outcome.metrics["loss"][0].item() == pytest.approx(plain.item())


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("lm1b", {0: 0, 500: 0.0008, 1000: 0.0016, 4000: 0.0008}),
        ("listops", {500: 0.025 / math.sqrt(1000), 2500: 0.001}),
    ],
)
def test_the_recipes_rates(name, rates):
    config = load_config(ROOT / f"configs/{name}.yaml")
    schedule = build_schedule(config.schedule, config.optimizer.lr, config.train.steps)
    assert {t: schedule(t)["learning_rate"] for t in rates} == pytest.approx(rates)
