import math

import numpy as np
import pytest
import torch
from torch import nn

from losses.ardm import ArdmObjective, LossConfig, estimate
from models.ardm.policy import expected_cost
from models.ardm.traversal import exact_bits
from tasks.ardm.batches import Draws, stratified
from tests.support.ardms import CASES, CONV, UNET, build, every_example, every_rank
from utils.space import Space
from utils.training.task import collate

RNG = np.random.default_rng(0)


def at_every_order(model, x, step, weight):
    orders = every_rank(model)
    steps = torch.full((len(orders),), step)
    weights = torch.full((len(orders),), float(weight))
    return {"x": x.expand(len(orders), -1, -1), "order": orders, "step": steps, "weight": weights}


def mean_exact_bpd(model, x, policy):
    ranks = every_rank(model)[:, None].expand(-1, model.process.stages, -1)
    bits = exact_bits(model, x.expand(len(ranks), -1, -1), ranks, policy)
    return bits.mean().item() / model.space.dims


@pytest.mark.parametrize("scored", [None, 1, 2])
@pytest.mark.parametrize("case", CASES)
def test_the_bound_is_the_mean_exact_likelihood_over_orders(case, scored):
    model = build(*CASES[case])
    x, process = every_example(model)[-3], model.process
    batches = [at_every_order(model, x, g, process.steps) for g in range(process.steps)]
    bound = torch.cat([estimate(model, batch, scored).bound for batch in batches]).mean()
    full = [list(range(process.units))] * process.stages
    assert bound == pytest.approx(mean_exact_bpd(model, x, full), abs=1e-10)


@pytest.mark.parametrize("case", CASES)
def test_the_policy_bound_is_unbiased(case):
    model = build(*CASES[case])
    x, policy = every_example(model)[-3], [[0, 1]] * model.process.stages
    values, bounds = x.view(model.space.shape).numpy(), []
    for block in range(2 * len(policy)):
        row = Draws(model).under_policy(values, policy, block, RNG)
        bounds.append(estimate(model, at_every_order(model, x, row["step"], row["weight"])).bound)
    assert torch.cat(bounds).mean() == pytest.approx(mean_exact_bpd(model, x, policy), abs=1e-10)


def test_the_left_to_right_bound_is_that_one_orders_likelihood():
    model = build({"network": UNET, "order": "left_to_right"}, CASES["softmax"][1])
    x = every_example(model)[7]
    batch = collate([Draws(model).uniform(x.view(1, 3, 1).numpy(), g, RNG) for g in range(3)])
    exact = exact_bits(model, x[None], torch.arange(3)[None, None], [[0, 1, 2]]) / 3
    assert estimate(model, batch).bound.mean() == pytest.approx(exact.item())


def test_masked_diffusion_has_the_same_bound_for_a_network_that_ignores_time():
    model = build(*CASES["text"], spread=0.6)
    x = every_example(model)[5]
    exact = mean_exact_bpd(model, x, [[0, 1, 2]])
    # The definition: integrate (1 / u) E[hidden bits] over u, with every mask's own probability.
    masks = torch.cartesian_prod(*[torch.tensor([False, True])] * 3)
    zero, xs = torch.zeros(8, dtype=torch.int64), x.expand(8, -1, -1)
    bits = -(model.log_prob(model(xs, ~masks, zero, zero), xs, zero) * masks).sum(1) / math.log(2)
    u, hidden = (torch.arange(2000).double()[:, None] + 0.5) / 2000, masks.sum(1)
    integral = ((u ** (hidden - 1) * (1 - u) ** (3 - hidden)) @ bits).mean() / 3
    assert integral == pytest.approx(exact, abs=1e-6)
    # And the draws that training makes.
    rng, draws = np.random.default_rng(1), Draws(model)
    batch = collate([draws.masked_diffusion(x.numpy(), g % 3, rng) for g in range(30_000)])
    bounds = estimate(model, batch).bound
    assert abs(bounds.mean() - exact) < 4 * bounds.std() / len(bounds) ** 0.5 < 0.1 * exact


@pytest.mark.parametrize(
    "upscale", [None, {"branching": 2}, {"branching": 2, "parametrisation": "data"}]
)
def test_zero_logits_cost_log2_k_at_every_step(upscale):
    model = build({"network": CONV, "upscale": upscale}, Space("audio", (3, 1), 4), spread=0)
    for g in range(model.process.steps):
        batch = at_every_order(model, every_example(model)[27], g, model.process.steps)
        assert estimate(model, batch).bound.tolist() == pytest.approx([2] * 6)


class Oracle(nn.Module):
    """Returns the true conditionals of a distribution over three bits."""

    def __init__(self):
        super().__init__()
        self.joint = nn.Parameter(torch.tensor([8, 1, 2, 5, 3, 4, 6, 7]).double() / 36, False)
        self.strings = torch.cartesian_prod(*[torch.arange(2)] * 3)

    def forward(self, x, mask, time, at):
        agrees = ((self.strings == x.mT) | (mask.mT == 0)).all(dim=2)
        ones = (agrees * self.joint) @ self.strings.double() / (agrees * self.joint).sum(1, True)
        logits = torch.stack([1 - ones, ones], dim=-1).clamp_min(1e-300).log()
        return logits if at is None else logits.take_along_dim(at[..., None], dim=1)


def test_oracle():
    model = build({"network": CONV}, Space("audio", (3, 1), 2))
    model.network, strings = Oracle(), every_example(model)
    per_string = [
        [estimate(model, at_every_order(model, x, t, 3)).component.mean() for x in strings]
        for t in range(3)
    ]
    components = np.array(per_string) @ model.network.joint.numpy()
    assert components == pytest.approx([0.331103, 0.318338, 0.281962], abs=1e-6)
    costs = [expected_cost(components, starts) for starts in ([0], [0, 1], [0, 2], [0, 1, 2])]
    assert costs == pytest.approx([0.993308, 0.967779, 0.944168, 0.931403], abs=1e-6)
    bits = exact_bits(model, strings[3:4], torch.tensor([[[1, 2, 0]]]), [[0, 1]])
    assert 2 ** -bits.item() == pytest.approx(2 / 17)


def test_the_objective_adds_cross_entropy_but_reports_and_tracks_only_the_bound():
    model = build({"network": CONV}, Space("audio", (3, 1), 4), spread=0)
    batch = at_every_order(model, every_example(model)[0], 1, 3)
    outcome = ArdmObjective(model, LossConfig(ce_weight=0.5))(batch)
    assert outcome.loss[0] / outcome.loss[1] == pytest.approx(2 + 0.5 * 2 * 2 / 3)
    assert outcome.metrics["bpd"][0] / 6 == pytest.approx(2)
    assert outcome.records["component"].tolist() == pytest.approx([2 / 3] * 6)


def test_stratified_steps_are_spread_and_each_is_uniform():
    draws = np.stack([stratified(4, 12, np.random.default_rng(seed)) for seed in range(3000)])
    assert (np.diff(np.sort(draws), axis=1) == 3).all()
    assert np.bincount(draws[:, 0]) == pytest.approx([250] * 12, abs=60)
