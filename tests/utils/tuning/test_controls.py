import math

import numpy as np
import pytest
import torch

from models.networks.policy import PolicyConfig, PolicyNetwork, serialise
from utils.config import validate
from utils.errors import UserError
from utils.training.history import History
from utils.training.schedules import build_schedule
from utils.training.settings import ScheduleConfig
from utils.tuning.controls import Interface
from utils.tuning.steering import PolicySteering, sample_actions

ACCURACY, LOSS = ("eval", "metrics/accuracy"), ("train", "metrics/loss")
RATE, DECAY = ("train", "training/learning_rate"), ("train", "training/weight_decay_rate")


def history(series):
    found = History()
    for metric, values in series.items():
        for step, value in enumerate(values):
            found.append(*metric, step, value)
    return found


def test_values():
    assert history({LOSS: [0.1, 0.73]}).values(*LOSS) == [0.1, 0.73]
    assert history({LOSS: [0.1, 0.73]}).values(*LOSS, (0, 5)) == [0.1, 0.73]
    assert history({LOSS: [-10, 10]}).values(*LOSS, (-1, 1)) == [-1, 1]


@pytest.mark.parametrize(
    ("series", "bounds", "rows"),
    [
        ({LOSS: [-10, 10]}, (-2, 2), [[-2], [2]]),
        ({ACCURACY: [0.12, 0.68], LOSS: [1, 0.07]}, (-1, 1), [[0.12, 1], [0.68, 0.07]]),
        ({ACCURACY: [0.12, 0.68], LOSS: [3, 1.07]}, (0, 5), [[0.12, 3], [0.68, 1.07]]),
        ({ACCURACY: [0.12, 0.68], LOSS: [3, math.nan]}, (0, 5), [[0.12, 0], [0.68, 0]]),
    ],
)
def test_observed_metrics(series, bounds, rows):
    assert Interface(metrics=tuple(series), range=bounds).observe(history(series)).tolist() == rows


def test_observed_controls():
    interface = Interface(metrics=(), range=(0, 5), observe_controls=True)
    assert interface.observe(history({RATE: [1e-3, 1e-4]})) == pytest.approx(np.array([[3], [2.5]]))


@pytest.mark.parametrize(
    ("control", "values", "multipliers", "action", "expected"),
    [
        ({"bounds": (1e-9, 1)}, [1e-2, 1e-3], (0.5, 1, 2), 2, 2e-3),
        ({"bounds": (1e-9, 3e-3)}, [1e-3], (4, 1, 0.25), 0, 3e-3),
        ({}, [7], (0.5, 1, 2), 2, 10),
        ({"name": "momentum", "bounds": (0.5, 0.99), "flip": True}, [0.985], (0.5, 1, 2), 0, 0.99),
    ],
)
def test_actions(control, values, multipliers, action, expected):
    name, interface = (
        control.get("name", "learning_rate"),
        Interface(controls=[control], multipliers=multipliers),
    )
    found = interface.act(history({("train", f"training/{name}"): values}), [action])
    assert found == {name: pytest.approx(expected)}


def steering(multipliers, names=("learning_rate",), vocabulary=None, seed=0):
    controls = [{"name": name, "bounds": (1e-9, 1)} for name in names]
    interface = Interface(metrics=[ACCURACY], controls=controls, multipliers=multipliers)
    model = PolicyNetwork(PolicyConfig(vocabulary=vocabulary), interface)
    return PolicySteering(model.advise, interface, seed)


@pytest.mark.parametrize("vocabulary", [None, 16])
def test_the_policy_schedule(vocabulary):
    assert steering((0.5, 2), vocabulary=vocabulary)(History())(0) == {"learning_rate": 1e-3}
    seen = history({ACCURACY: [0.8], RATE: [1e-4], DECAY: [1e-5]})
    drawn = [steering((0.5, 2), vocabulary=vocabulary, seed=seed)(seen)(123) for seed in range(12)]
    assert {controls["learning_rate"] for controls in drawn} == {5e-5, 2e-4}
    both = steering((1,), ("learning_rate", "weight_decay_rate"), vocabulary)(seen)(123)
    assert both == {"learning_rate": 1e-4, "weight_decay_rate": 1e-5}


def test_actions_follow_the_softmax_at_their_temperature():
    logits = np.tile([2.0, 1, -np.inf], (40_000, 1))
    shares = np.bincount(sample_actions(logits, np.random.default_rng(0), 0.5)) / 40_000
    assert shares == pytest.approx([0.880797, 0.119203], abs=0.006)


def test_serialised_values():
    assert serialise(torch.tensor([0.8, 10]), (0, 10), 16, 2).tolist() == [[1, 4], [15, 15]]


@pytest.mark.parametrize("vocabulary", [None, 16])
def test_a_policy_reads_the_past_and_not_the_future(vocabulary):
    interface = Interface(controls=[{}, {"name": "dropout", "bounds": (0.01, 0.9)}])
    model = PolicyNetwork(PolicyConfig(vocabulary=vocabulary), interface)
    torch.nn.init.normal_(model.actions.weight)
    rows = 10 * torch.rand(1, 3, 4)
    logits, other = model(rows)[0], model(rows * torch.tensor([1, 0.5, 1])[:, None])[0]
    assert logits.shape == (1, 3, 2, 5)
    assert ((logits - other).abs().amax(dim=(0, 2, 3)) > 1e-4).tolist() == [False, True, True]
    assert not torch.allclose(logits[:, :, 0], logits[:, :, 1])


def test_plain_schedules():
    assert build_schedule(ScheduleConfig(), 0.1, 99)(10) == {"learning_rate": 0.1}
    factors = build_schedule(ScheduleConfig(name="factors", warmup_steps=400), 0.1, 9999)
    rates = [factors(t)["learning_rate"] for t in (200, 400, 1600)]
    assert rates == pytest.approx([0.0025, 0.005, 0.0025])


def test_mistakes_are_named():
    interface = Interface(metrics=[ACCURACY, LOSS])
    with pytest.raises(UserError, match="different lengths"):
        interface.observe(history({ACCURACY: [1, 2], LOSS: [1]}))
    with pytest.raises(UserError, match=r"no metrics/loss for train. Did you mean metrics/los"):
        interface.observe(history({ACCURACY: [1], ("train", "metrics/los"): [1]}))
    with pytest.raises(UserError, match="no training/learning_rate"):
        interface.act(history({ACCURACY: [1]}), [0])
    for control, message in (
        ({"name": "lr"}, "learning_rate"),
        ({"bounds": (0, 1)}, "above 0"),
        ({"name": "dropout"}, "below 1"),
    ):
        with pytest.raises(UserError, match=message):
            validate(Interface, {"controls": [control]})
    with pytest.raises(UserError, match="at least 5"):
        PolicyNetwork(PolicyConfig(vocabulary=4), Interface())
