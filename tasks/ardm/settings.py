"""The config of the ARDM task."""

from typing import Annotated, Self

from pydantic import model_validator

from data.settings import SourceConfig
from data.sources import SOURCES
from losses.ardm import LossConfig
from models.ardm.settings import ModelConfig
from utils.config import Natural, Positive, Section, one_of
from utils.training.settings import RunConfig


class EvaluationConfig(Section):
    passes: Positive = 4  # Draws of order and step for each example.
    units: Positive | None = None  # Score only this many hidden units in each draw.
    samples: Positive = 16
    extensive: bool = False  # Compare policies too whenever the loop draws samples.
    full_sampler_steps: Natural = 25_000  # The extensive evaluation skips it from this many on.


class ArdmConfig(RunConfig):
    data: Annotated[SourceConfig, one_of(SOURCES, "source")]
    model: ModelConfig
    loss: LossConfig = LossConfig()
    evaluation: EvaluationConfig = EvaluationConfig()

    @model_validator(mode="after")
    def _order_suits_loss(self) -> Self:
        if self.loss.name != "order_agnostic" and self.model.order != "random":
            raise ValueError(f"{self.loss.name} hides units at random. Set model.order=random.")
        return self
