import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from data.samplers import class_weights
from losses.association import AssociationConfig, walker_and_visit
from losses.classification import ClassificationObjective, smoothed_cross_entropy
from models.networks.convnet import ConvNet, ConvNetConfig, to_monochrome
from utils.errors import UserError
from utils.training.schedules import build_schedule
from utils.training.settings import ScheduleConfig


def test_class_weights():
    assert class_weights(np.array([0, 0, 0, 1])) == pytest.approx([4 / 3, 4 / 3, 4 / 3, 4])
    assert class_weights(np.array([0, 2, 2])) == pytest.approx([3, 1.5, 1.5])


def test_the_default_network_has_the_published_size():
    model = ConvNet(ConvNetConfig(), 32, 10)
    assert sum(p.numel() for p in model.parameters()) == 419_818
    assert sum(p.numel() for p in model.output.parameters()) == 650
    with pytest.raises(UserError, match="multiple of 8"):
        ConvNet(ConvNetConfig(), 28, 10)


def test_monochrome_recovers_a_figure_in_any_two_colours():
    torch.manual_seed(0)
    figure, (paper, ink) = torch.rand(1, 1, 8, 8) ** 4, torch.rand(2, 20, 3, 1, 1)
    expected = (figure - figure.mean()) / figure.std(correction=0)
    found = to_monochrome(torch.lerp(paper, ink, figure))
    torch.testing.assert_close(found, expected.expand_as(found), atol=0.02, rtol=0)
    assert to_monochrome(torch.full((1, 3, 8, 8), 0.5)).eq(0).all()


@pytest.mark.parametrize(
    ("source", "labels", "target", "expected"),
    [
        (torch.zeros(4, 2), [0, 1, 1, 2], torch.zeros(3, 2), (math.log(4), math.log(3))),
        (torch.eye(2), [0, 1], torch.tensor([[1.0, 0], [0, 1], [1, 1]]), (0.626389, 1.108390)),
    ],
)
def test_walker_and_visit(source, labels, target, expected):
    found = walker_and_visit(source, torch.tensor(labels), target)
    assert [loss.item() for loss in found] == pytest.approx(expected, abs=1e-5)


def test_growth_and_the_delayed_cosine():
    steps = torch.tensor([0, 1000, 1500, 2000, 3000])
    assert AssociationConfig().strength(steps).tolist() == [0, 0, 0.5, 1, 1]
    config = ScheduleConfig(name="delayed_cosine", delay=1000, final_lr=1e-6)
    rates = [build_schedule(config, 1e-3, 4500)(t)["learning_rate"] for t in (0, 1001, 2751)]
    assert rates == pytest.approx([1e-3, 1e-3, 5.005e-4], rel=1e-5)
    with pytest.raises(UserError, match="only 1,000 steps"):
        build_schedule(config, 1e-3, 1000)


def test_smoothed_targets():
    logits, targets = torch.randn(2, 10), torch.tensor([[0.01] * 9 + [0.91], [1.0] + [0] * 9])
    found = smoothed_cross_entropy(logits, torch.tensor([9, 0]), torch.tensor([0.1, 0]))
    torch.testing.assert_close(found, F.cross_entropy(logits, targets, reduction="none"))


def test_both_domains_share_one_pass_and_the_losses_add_up():
    model, sizes = ConvNet(ConvNetConfig(widths=(4,)), 8, 3), []
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    batch = {"x": torch.rand(4, 3, 8, 8), "target": torch.rand(4, 3, 8, 8)}
    batch |= {"label": torch.tensor([0, 1, 1, 2]), "smoothing": torch.zeros(4)}
    batch |= {"step": torch.full((4,), 1250), "epoch": torch.full((4,), 4)}
    outcome = ClassificationObjective(model, AssociationConfig())(batch)
    means = {name: total.item() / count for name, (total, count) in outcome.metrics.items()}
    assert sizes == [8]
    expected = means["cross_entropy"] + 0.25 * (means["walker"] + 0.5 * means["visit"])
    assert outcome.loss[0].item() / outcome.loss[1] == pytest.approx(expected)
