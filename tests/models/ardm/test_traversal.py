import itertools

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from models.ardm.distributions import Categorical
from models.ardm.traversal import Block, Sampler, draw_ranks, exact_bits, traverse
from tests.support.ardms import CASES, LOGISTIC, TRANSFORMER, WINDOW, build, every_example
from utils.space import Space

cases = pytest.mark.parametrize("case", CASES)
CAUSAL = {
    "transformer": ({"network": TRANSFORMER | {"neighbours": 1}}, Space("text", (3, 1), 3)),
    "image": ({"network": WINDOW, "head": LOGISTIC}, Space("image", (2, 1, 3), 3)),
    "audio": ({"network": WINDOW, "head": LOGISTIC}, Space("audio", (2, 2), 4)),
}


def policies(model):
    later = range(1, model.process.units)
    chosen = (c for n in range(model.process.units) for c in itertools.combinations(later, n))
    return [[[0, *starts]] * model.process.stages for starts in chosen]


def probabilities(model, ranks, policy):
    x = every_example(model)
    return 2 ** -exact_bits(model, x, ranks.expand(len(x), -1, -1), policy)


@cases
def test_probabilities_sum_to_one_under_every_policy(case):
    model = build(*CASES[case])
    ranks = draw_ranks(model, np.random.default_rng(1))
    for policy in policies(model):
        chances = probabilities(model, ranks, policy)
        assert chances.sum() == pytest.approx(1, abs=1e-12)
        assert chances.max() > 1.2 * chances.min()


@pytest.mark.parametrize("case", CAUSAL)
def test_a_causal_network_scores_in_one_call_what_the_traversal_does(case):
    from losses.ardm import causal_bits

    settings, space = CAUSAL[case]
    model = build(settings | {"order": "left_to_right"}, space, spread=0.03)
    x, units = every_example(model), torch.arange(model.process.units)
    batch = {"x": x, "order": units.expand(len(x), -1), "weight": torch.ones(x.shape[:2])}
    at_once = 2 ** -causal_bits(model, batch)[0]
    assert at_once.sum() == pytest.approx(1, abs=1e-12)
    torch.testing.assert_close(at_once, probabilities(model, units[None], [units.tolist()]))


@cases
def test_sampler_follows_the_exact_probabilities_in_s_times_b_calls(case):
    model, count, calls = build(*CASES[case], spread=0.2), 4000, []
    ranks, policy = draw_ranks(model, np.random.default_rng(2)), policies(model)[1]
    expected = count * probabilities(model, ranks, policy).numpy()
    model.network.register_forward_hook(lambda *_: calls.append(1))
    sampler = Sampler([np.random.default_rng(3)] * count)
    drawn = traverse(model, ranks.expand(count, -1, -1), policy, sampler).flatten(1).numpy()
    assert len(calls) == model.process.stages * 2
    numbers = np.ravel_multi_index(drawn.T, [model.space.levels] * model.space.dims)
    observed, rare = np.bincount(numbers, minlength=len(expected)), expected < 5
    if rare.any():
        observed, expected = (np.append(a[~rare], a[rare].sum()) for a in (observed, expected))
    assert chisquare(observed, expected).pvalue > 1e-3


@cases
def test_nothing_hidden_reaches_the_network(case):
    model = build(*CASES[case])
    x, process = every_example(model), model.process
    known = (torch.arange(process.units) == 0).expand(len(x), -1)
    for number in range(process.stages):
        stage, place = torch.full((len(x),), number), process.radix ** (process.stages - 1 - number)
        outputs = model(x, known, stage, torch.ones_like(stage))
        revealed = torch.where(known[..., None], x // place, x // (place * process.radix)).flatten(
            1
        )
        same = (revealed[:, None] == revealed).all(dim=2)
        difference = (outputs[:, None] - outputs).abs().flatten(2).amax(dim=2)
        assert difference[same].max() < 1e-12
        assert difference[~same].min() > 1e-9


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"temperature": 0.5}, np.array([16, 1, 4, 9]) / 30),
        ({"temperature": 0}, [1, 0, 0, 0]),
        # The odds of each cumulative probability are squared.
        ({"spread": 0.5}, np.diff([0, 16 / 52, 1 / 2, 49 / 58, 1])),
    ],
)
def test_temperature_and_spread(options, expected):
    logits = torch.tensor([0.4, 0.1, 0.2, 0.3]).log().expand(1, 400_000, 4)
    block = Block(Categorical(logits), torch.zeros(1, 400_000), torch.zeros(1), 0)
    drawn = Sampler([np.random.default_rng(0)], **options)(block)
    assert (drawn[0].bincount(minlength=4) / 400_000).tolist() == pytest.approx(expected, abs=0.003)


def test_confident_first_reveals_the_surest_unit_first():
    model = build(*CASES["text"], spread=1.0)
    nothing, zero = torch.zeros(1, 3, dtype=torch.bool), torch.zeros(1, dtype=torch.int64)
    surest = model(nothing[..., None].long(), nothing, zero, zero).softmax(-1).amax(-1).argmax()
    for ranks in itertools.permutations(range(3)):
        seen = []
        traverse(
            model,
            torch.tensor([[ranks]]),
            [[0, 1, 2]],
            Sampler([np.random.default_rng(0)]),
            confident_first=True,
            observe=lambda x, known, stage, seen=seen: seen.append(
                known[0].nonzero().flatten().tolist()
            ),
        )
        assert seen[0] == [surest]
        assert [len(known) for known in seen] == [1, 2, 3]
