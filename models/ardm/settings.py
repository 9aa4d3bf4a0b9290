"""The `model` section of an ARDM's config. Importing it does not import torch."""

from typing import Annotated, Literal

from pydantic import Field

from models.networks.settings import NETWORKS, NetworkConfig
from utils.config import Positive, Section, one_of


class HeadConfig(Section):
    name: Literal["softmax", "logistic", "coupled_rgb"] = "softmax"
    components: Annotated[Positive, Field(le=256)] = 30


class UpscaleConfig(Section):
    branching: Annotated[Positive, Field(ge=2, le=65536)] = 4
    parametrisation: Literal["direct", "data"] = "direct"


class ModelConfig(Section):
    network: Annotated[NetworkConfig, one_of(NETWORKS, "name")]
    head: HeadConfig = HeadConfig()
    order: Literal["random", "left_to_right"] = "random"
    upscale: UpscaleConfig | None = None
