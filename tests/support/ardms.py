"""Tiny float64 ARDMs with random weights: zero output layers would pass too much trivially."""

import itertools

import torch

from models.ardm.model import Ardm
from models.ardm.settings import ModelConfig
from utils.space import Space

UNET = {"name": "unet", "widths": [8], "blocks": [1]}
CONV = {"name": "dilated_conv", "width": 8, "blocks": 2}
TRANSFORMER = {"name": "transformer", "width": 8, "layers": 1, "heads": 2, "mlp": 8}
WINDOW = {"name": "window", "radius": 2, "width": 16, "depth": 1}
KRIGING = {"name": "kriging", "neighbours": 4, "width": 8}
COUPLED = {"name": "coupled_rgb", "components": 2}
LOGISTIC = {"name": "logistic", "components": 2}

# Every head and parametrisation, and every network: (model settings, space).
CASES = {
    "softmax": ({"network": UNET}, Space("image", (1, 3, 1), 3)),
    "channels": ({"network": UNET}, Space("image", (2, 1, 2), 2)),
    "logistic": ({"network": CONV, "head": LOGISTIC}, Space("audio", (3, 1), 4)),
    "anchored": (
        {"network": CONV | {"anchored": True}, "head": LOGISTIC},
        Space("audio", (3, 1), 4),
    ),
    "coupled": ({"network": UNET, "head": COUPLED}, Space("image", (1, 2, 3), 2)),
    "kriged pixels": ({"network": KRIGING, "head": COUPLED}, Space("image", (1, 2, 3), 2)),
    "kriged sound": ({"network": KRIGING, "head": LOGISTIC}, Space("audio", (3, 1), 4)),
    "direct": ({"network": CONV, "upscale": {"branching": 2}}, Space("audio", (2, 1), 5)),
    "data": (
        {"network": UNET, "upscale": {"branching": 2, "parametrisation": "data"}},
        Space("image", (2, 1, 1), 5),
    ),
    "text": ({"network": TRANSFORMER}, Space("text", (3, 1), 3, alphabet="abc")),
    "window": ({"network": WINDOW, "head": LOGISTIC}, Space("image", (1, 3, 1), 3)),
}


def build(settings, space, spread=0.3, seed=0):
    torch.manual_seed(seed)
    model = Ardm(ModelConfig.model_validate(settings), space).double().eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += spread * torch.randn_like(parameter)
    return model


def every_example(model):
    values = itertools.product(range(model.space.levels), repeat=model.space.dims)
    return model.as_units(torch.tensor(list(values)))


def every_rank(model):
    return torch.tensor(list(itertools.permutations(range(model.process.units))))
