import numpy as np
import pytest
import torch

from models.networks.kriging import krige
from models.networks.neighbours import NUGGET, ImageView, SequenceView
from tests.support.ardms import COUPLED, KRIGING, LOGISTIC, build
from utils.errors import UserError
from utils.space import Space

PICTURE, SOUND = Space("image", (9, 14, 1), 256), Space("audio", (300, 1), 65536)


def test_kriging_is_the_gaussian_conditional():
    rng = np.random.default_rng(0)
    root, values = rng.normal(size=(6, 9)), rng.normal(size=5)
    covariance = root @ root.T
    precision = np.linalg.inv(covariance)
    mean, deviation, white = krige(torch.tensor(covariance), torch.tensor(values))
    assert mean.item() == pytest.approx(-precision[-1, :-1] @ values / precision[-1, -1])
    assert deviation.item() == pytest.approx(precision[-1, -1] ** -0.5)
    distance = values @ np.linalg.solve(covariance[:-1, :-1], values)
    assert white.square().sum().item() == pytest.approx(distance)


def look(kind, space, share):
    torch.manual_seed(0)
    x = torch.randint(space.levels, (1, *space.shape))
    mask = (torch.rand(x.shape) < share).double()
    view = kind(space, 6)
    return view, x[0, ..., 0], mask[0, ..., 0], view(x, mask, torch.arange(space.positions)[None])


def test_a_pixel_sees_the_nearest_known_ones():
    _, x, mask, near = look(ImageView, PICTURE, 0.5)
    values = near.deviations[0, :, 0] * near.spread[0] + near.centre[0] + 128
    for at, here in enumerate(torch.cartesian_prod(torch.arange(9), torch.arange(14))):
        squares = sorted(s for s in (mask.nonzero() - here).square().sum(dim=1).tolist() if s)
        assert near.offsets[0, at].square().sum(dim=1).tolist() == squares[:6]
        rows, columns = (here + near.offsets[0, at].long()).T
        assert mask[rows, columns].all()
        assert values[at].tolist() == pytest.approx(x[rows, columns].tolist())


def test_a_sample_sees_the_nearest_known_ones_on_each_side():
    _, x, mask, near = look(SequenceView, SOUND, 0.3)
    known = mask.nonzero()[:, 0]
    values = near.deviations[0, :, 0] * near.spread[0] + near.centre[0] + 32768
    for at in range(40, 260):
        places = torch.cat([known[known < at][-3:], known[known > at][:3]])
        assert near.offsets[0, at, :, 0].tolist() == (places - at).tolist()
        assert values[at].tolist() == pytest.approx(x[places].tolist())


@pytest.mark.parametrize("share", [0, 0.02, 0.9])
@pytest.mark.parametrize(("kind", "space"), [(ImageView, PICTURE), (SequenceView, SOUND)])
def test_any_kernel_is_positive_definite_by_the_nugget(kind, space, share):
    view, _, _, near = look(kind, space, share)
    inputs = 20 * torch.randn(1, space.positions, view.kernel_inputs).double()
    assert torch.linalg.eigvalsh(view.covariance(inputs, near.offsets)).min() > 0.999 * NUGGET


@pytest.mark.parametrize(("shape", "head"), [((4, 4, 3), LOGISTIC), ((9, 3), COUPLED)])
def test_channels_that_are_hidden_apart_are_refused(shape, head):
    with pytest.raises(UserError, match="coupled_rgb"):
        build({"network": KRIGING, "head": head}, Space("array", shape, 4))
