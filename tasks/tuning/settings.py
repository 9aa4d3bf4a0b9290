"""The config of the tuning task. Its own optimiser and length are the policy's."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from data.settings import RootedConfig
from losses.ppo import PpoConfig
from models.networks.policy import PolicyConfig
from utils.config import Positive, Section
from utils.errors import UserError
from utils.training.settings import RunConfig
from utils.tuning.controls import Interface, require_fair
from utils.tuning.environment import EnvironmentConfig


def _check(settings: dict[str, Any]) -> RunConfig:
    from tasks.registry import check_config  # Not above: the registry imports this module.

    return check_config(settings)


class EvaluationConfig(Section):
    episodes: Positive = 10


class TuningConfig(RunConfig):
    tuned: dict[str, Any]  # A whole config of another task.
    data: RootedConfig = RootedConfig()  # A `root` here replaces the tuned config's.
    interface: Interface = Interface()
    environment: EnvironmentConfig = EnvironmentConfig()
    model: PolicyConfig = PolicyConfig()
    ppo: PpoConfig = PpoConfig()
    evaluation: EvaluationConfig = EvaluationConfig()

    @field_validator("tuned")
    @classmethod
    def _resolve(cls, tuned: dict[str, Any]) -> dict[str, Any]:
        train = tuned.get("train") or {}
        if isinstance(train, dict):  # The environment sets the length.
            tuned = tuned | {"train": train | {"steps": 1, "epochs": None}}
        try:
            return _check(tuned).to_dict()
        except UserError as error:
            raise ValueError(f"In tuned: {error}") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.data.workers or self.data.balanced:
            raise ValueError("A tuning run takes no data.workers or data.balanced. Use tuned.data.")
        if self.schedule.policy or self.tuned["task"] == "tuning":
            raise ValueError("A tuning run cannot itself be tuned.")
        tuned = _check(self.tuned)
        if tuned.train.init_checkpoint:
            raise ValueError(
                "Episodes start from fresh weights. Leave out tuned.train.init_checkpoint."
            )
        require_fair(tuned, (self.environment.reward, *self.interface.metrics))
        return self

    def episode_config(self) -> RunConfig:
        root = {"root": self.data.root} if self.data.root else {}
        tuned: dict[str, Any] = self.tuned | {
            "data": self.tuned["data"] | root,
            "schedule": {},
            "diagnostics": {},
        }
        if (
            root
            and (target := tuned.get("target"))
            and target["root"] == self.tuned["data"]["root"]
        ):
            tuned["target"] = target | root
        return self.environment.adapt(_check(tuned))
