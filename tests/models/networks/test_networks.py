import pytest
import torch
import torch.nn.functional as F

from models.ardm.model import Ardm
from models.networks.dilated_conv import GatedBlock
from models.networks.settings import TransformerConfig
from models.networks.transformer import Cache, Transformer
from tasks.registry import load_config
from tests.support.ardms import CONV, KRIGING, LOGISTIC, TRANSFORMER, UNET, WINDOW, build
from tests.support.processes import ROOT
from utils.errors import UserError
from utils.space import Space

IMAGE, AUDIO = Space("image", (5, 7, 3), 16), Space("audio", (20, 2), 16)


@pytest.mark.parametrize(
    ("recipe", "space", "millions"),
    [
        ("cifar10", Space("image", (32, 32, 3), 256), 124),
        ("sc09", Space("audio", (16000, 1), 65536), 34),
        ("text8", Space("text", (250, 1), 27), 85),
    ],
)
def test_the_papers_networks_have_its_sizes(recipe, space, millions):
    with torch.device("meta"):
        model = Ardm(load_config(ROOT / f"configs/{recipe}.yaml").model, space)
    assert round(sum(p.numel() for p in model.parameters()) / 1e6) == millions


@pytest.mark.parametrize(
    ("settings", "space"),
    [
        ({"network": UNET}, IMAGE),
        (
            {"network": UNET | {"widths": [8, 16, 8], "blocks": [1, 0, 1], "output_kernel": 1}},
            IMAGE,
        ),
        ({"network": CONV}, AUDIO),
        ({"network": TRANSFORMER}, IMAGE),
        ({"network": WINDOW, "head": LOGISTIC}, IMAGE),
        ({"network": WINDOW, "head": LOGISTIC}, AUDIO),
        ({"network": KRIGING, "head": LOGISTIC}, Space("image", (5, 7, 1), 16)),
        ({"network": KRIGING, "head": LOGISTIC}, Space("audio", (40, 1), 16)),
    ],
)
def test_predicting_at_some_units_equals_picking_them_from_all(settings, space):
    model = build(settings, space)
    x = model.as_units(torch.randint(16, (2, *space.shape)))
    known, zero = torch.rand(x.shape[:2]) < 0.5, torch.zeros(2, dtype=torch.int64)
    units = torch.tensor([[0, space.dims - 1, 17], [5, 5, 20]])
    everywhere = model(x, known, zero, zero + 3)
    torch.testing.assert_close(
        model(x, known, zero, zero + 3, units), everywhere[[[0], [1]], units]
    )


def test_the_gated_block_is_a_dilated_convolution():
    block, h = GatedBlock(8, 4, last=False), torch.randn(2, 11, 8)
    time = torch.randn(2, 32)
    kernel = block.gates.weight.view(16, 3, 8).mT
    gates = F.conv1d(
        (h + block.time(time)[:, None]).mT, kernel, block.gates.bias, padding=4, dilation=4
    )
    torch.testing.assert_close(block(h, time)[1], (gates[:, :8].tanh() * gates[:, 8:].sigmoid()).mT)


@pytest.mark.parametrize("positions", ["sinusoidal", "rotary", "learned"])
def test_cached_and_packed_sequences_give_the_same_features(positions):
    config = TransformerConfig(**TRANSFORMER | {"layers": 2, "positions": positions})
    model, h = Transformer(config, 7).double().eval(), torch.randn(2, 7, 8).double()
    cache = Cache(capacity=7)
    pieces = [model(piece, causal=True, cache=cache) for piece in h.split([3, 1, 2, 1], dim=1)]
    torch.testing.assert_close(torch.cat(pieces, dim=1), model(h, causal=True))
    segments, places = torch.tensor([[[1, 1, 1, 2, 2, 2, 2]] * 2, [[0, 1, 2, 0, 1, 2, 3]] * 2])
    for causal in (False, True):
        alone = torch.cat([model(piece, causal=causal) for piece in h.split([3, 4], dim=1)], dim=1)
        torch.testing.assert_close(
            model(h, causal=causal, segments=segments, positions=places), alone
        )


@pytest.mark.parametrize(
    ("settings", "space", "message"),
    [
        ({"network": UNET}, AUDIO, "dilated_conv"),
        ({"network": CONV}, Space("audio", (9, 1), 65536), "65,536 logits"),
        ({"network": WINDOW}, IMAGE, "head.name=logistic"),
        ({"network": CONV, "head": {"name": "coupled_rgb"}}, AUDIO, "3 channels"),
        ({"network": CONV, "head": LOGISTIC, "upscale": {}}, AUDIO, "softmax"),
    ],
)
def test_parts_that_do_not_fit_together_say_so(settings, space, message):
    with pytest.raises(UserError, match=message):
        build(settings, space)
