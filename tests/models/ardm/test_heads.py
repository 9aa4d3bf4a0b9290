import math

import numpy as np
import pytest
import torch
from scipy.stats import logistic

from models.ardm.heads import CoupledRgb, DataDigits, Logistic
from models.ardm.process import Process
from models.ardm.traversal import exact_bits
from tests.support.ardms import CASES, build, every_example

STAGE = torch.zeros(1, dtype=torch.int64)


def log_probs(outputs, levels):
    values = torch.arange(levels)[None]
    head = Logistic(levels, len(outputs) // 3)
    return head.distribution(outputs.expand(1, levels, -1), values[..., None], STAGE, 0).log_prob(
        values
    )[0]


@pytest.mark.parametrize("log_scale", [-30, -12, -5, 0, 6])
def test_the_logistic_head_sums_to_one_at_16_bits(log_scale):
    outputs = torch.randn(12, generator=torch.Generator().manual_seed(0)).double()
    outputs[8:] += log_scale
    assert log_probs(outputs, 65536).exp().sum() == pytest.approx(1, abs=1e-10)


def test_the_logistic_head_matches_scipy():
    outputs = torch.tensor([0.3, -0.2, 0.1, -0.4, -1.0, -2.0]).double()
    edges = np.r_[-np.inf, (2 * np.arange(1, 16) - 1) / 15 - 1, np.inf][:, None]
    cdf = logistic.cdf(edges, loc=[0.1 - 0.5, -0.4 + 0.5], scale=np.exp([-1, -2]) / 2)
    expected = np.diff(cdf @ outputs[:2].softmax(0).numpy())
    np.testing.assert_allclose(log_probs(outputs, 16).exp(), expected, rtol=1e-6)


def test_16_bit_silence_can_be_nearly_free():
    assert -log_probs(torch.tensor([0, 1 / 65535, -20]).double(), 65536)[32768] < 1e-6


def test_the_coupled_head_shifts_later_channels_by_earlier_values():
    outputs = torch.tensor([[[0, 0.1, 0.2, 0.3, 1, 1, 1, 0.5, -0.6, 0.7]]]).double()
    head, x = CoupledRgb(256, 1), torch.tensor([[[255, 0, 9]]])
    means = [head.distribution(outputs, x, STAGE, c).mean.item() / 127.5 - 1 for c in range(3)]
    assert means == pytest.approx(
        [0.1, 0.2 + math.tanh(0.5), 0.3 + math.tanh(-0.6) - math.tanh(0.7)]
    )


def test_digits_and_states():
    process, x = Process(256, 1, 0, branching=4), torch.full((4, 1, 1), 201)
    stage, known = torch.arange(4), torch.ones(4, 1, dtype=torch.bool)
    assert process.digit(x, stage).flatten().tolist() == [3, 0, 2, 1]
    assert process.visible(x, known, stage).flatten().tolist() == [192, 192, 200, 201]
    assert process.visible(x, ~known, stage).flatten().tolist() == [0, 192, 192, 200]


def test_stages_are_counted_in_integers():
    assert [Process(k, 1, 0, branching=5).stages for k in (5, 6, 125, 126)] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("case", "expected"), [("data", [1 / 5] * 5), ("direct", [1 / 8] * 4 + [1 / 2])]
)
def test_zero_logits_with_five_levels(case, expected):
    settings, space = CASES[case]
    model = build(settings, type(space)(space.kind, (1,) * len(space.shape), 5), spread=0)
    bits = exact_bits(model, every_example(model), torch.zeros(5, 3, 1), [[0]] * 3)
    assert (2**-bits).tolist() == pytest.approx(expected)


def test_impossible_digits_leave_gradients_finite():
    outputs = torch.randn(3, 1, 5, requires_grad=True)
    head = DataDigits(Process(5, 1, 0, branching=2))
    distribution = head.distribution(outputs, torch.full((3, 1, 1), 4), torch.arange(3), 0)
    distribution.log_prob(torch.tensor([[1], [0], [0]])).sum().backward()
    assert outputs.grad.isfinite().all()


def test_sampling_reaches_a_tail_that_float32_would_cut_off():
    from models.ardm.distributions import Categorical

    uniform = torch.tensor([[0, 1 - 1e-13]], dtype=torch.float64)
    assert Categorical(torch.tensor([[0.0, -25.0, -math.inf]])).sample(uniform).item() == 1
