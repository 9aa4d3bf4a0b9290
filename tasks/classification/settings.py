"""The config of the classification task."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from data.domains import ImagesConfig
from data.examples import SourceConfig
from data.sources import SOURCES
from losses.association import AssociationConfig
from models.networks.convnet import ConvNetConfig
from utils.config import Fraction, Section, one_of
from utils.training.settings import RunConfig


class MixConfig(Section):
    ratio: Annotated[float, Field(ge=0, le=1)] = 0.3  # The share of the main data in a batch.
    smoothing: Fraction = 0.1  # Of the extra data's labels.


class EvaluationConfig(Section):
    predictions: str | None = "predictions"  # A folder, relative to the run's.


class ClassificationConfig(RunConfig):
    data: Annotated[SourceConfig, one_of(SOURCES, "source")]
    target: Annotated[SourceConfig | None, one_of(SOURCES, "source")] = None
    extra: Annotated[SourceConfig | None, one_of(SOURCES, "source")] = None
    mix: MixConfig = MixConfig()
    images: ImagesConfig = ImagesConfig()
    model: ConvNetConfig = ConvNetConfig()
    association: AssociationConfig | None = None
    evaluation: EvaluationConfig = EvaluationConfig()

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, given: Any) -> Any:
        """Defaults: `data.root` for a target of another source, and one delay for the schedule."""
        data, target, association, schedule = (
            section if isinstance(section := given.get(name), dict) else None
            for name in ("data", "target", "association", "schedule")
        )
        if data and target and target.get("source") != data.get("source"):
            given = given | {"target": {"root": data.get("root")} | target}
        if association is not None and schedule:
            delay = association.get("delay", AssociationConfig().delay)
            given = given | {"schedule": {"delay": delay} | schedule}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        best, train = self.train.best_metric or "source", self.train
        if self.association and not self.target:
            raise ValueError("There is no domain to adapt to. Set target, or association=null.")
        for name, section in (("target", self.target), ("extra", self.extra)):
            if section and not section.root and section.source == self.data.source:
                raise ValueError(f"{name}.root is not set. Pass {name}.root=PATH.")
        if self.target and self.target.balanced:
            raise ValueError("Training never reads the target's labels. Set target.balanced=false.")
        if "target" in best or (self.association and "source" not in best):
            raise ValueError(
                f"train.best_metric {best} would let the target's labels choose a checkpoint. "
                "Use source_accuracy or source_loss."
            )
        if 1 in (train.batch_size, train.micro_batch_size):
            raise ValueError("BatchNorm needs two images at once. Raise the batch size.")
        return self
