"""The config of the classification task."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from data.domains import ImagesConfig
from data.settings import SourceConfig
from data.sources import SOURCES
from losses.association import AssociationConfig
from models.networks.convnet import ConvNetConfig
from utils.config import Fraction, Section, one_of
from utils.errors import UserError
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
        """Defaults that follow other keys: the target's root, pictures' size and the delay."""
        size = images.get("size") if isinstance(images := given.get("images"), dict) else None
        for name in ("data", "target", "extra"):
            if (
                size
                and isinstance(one := given.get(name), dict)
                and one.get("source") == "pictures"
            ):
                given = given | {name: {"size": size} | one}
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
        train = self.train
        if self.association and not self.target:
            raise ValueError("There is no domain to adapt to. Set target, or association=null.")

        if self.target and self.target.balanced:
            raise ValueError("Training never reads the target's labels. Set target.balanced=false.")
        if any(other and other.workers for other in (self.target, self.extra)):
            raise ValueError("One loader reads all the domains. Set data.workers instead.")
        if train.best_metric:
            self.require_fair(train.best_metric, "train.best_metric")
        return self

    def require_fair(self, metric: str, use: str) -> None:
        if "target" in metric or (self.association and "source" not in metric):
            raise UserError(
                f"{use} is {metric}, which would let the target's labels steer the run. "
                "Use source_accuracy or source_loss."
            )
