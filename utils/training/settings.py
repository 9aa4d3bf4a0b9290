"""The settings that every task shares."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from utils.config import Fraction, Interval, Location, Natural, NonNegative, Positive, Section
from utils.diagnostics.settings import DiagnosticsConfig
from utils.errors import suggestion

FACTORS = (
    "constant",
    "linear_warmup",
    "rsqrt_decay",
    "rsqrt_normalized_decay",
    "decay_every",
    "cosine_decay",
)


Direction = Literal["auto", "max", "min"]


def sign_of_better(metric: str, direction: Direction) -> int:
    """1 if more of this metric is better, and -1 if less is."""
    is_cost = metric.endswith(("loss", "bpd", "perplexity", "bits_per_byte"))
    return -1 if direction == "min" or (direction == "auto" and is_cost) else 1


class OptimizerConfig(Section):
    name: Literal["adam", "adamw"] = "adamw"
    lr: NonNegative = 1e-3
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    eps: Annotated[float, Field(gt=0)] = 1e-8
    weight_decay: NonNegative = 0.0
    clip_norm: Annotated[float, Field(gt=0)] | None = None


class ScheduleConfig(Section):
    name: Literal["constant", "cosine", "delayed_cosine", "factors", "policy"] = "constant"
    warmup_steps: Natural = 0
    delay: Natural = 0
    final_lr: NonNegative = 0.0
    factors: str = "constant * linear_warmup * rsqrt_decay"
    decay_factor: NonNegative = 0.5
    steps_per_decay: Positive = 20_000
    steps_per_cycle: Positive = 100_000
    policy: Location | None = None  # The run folder of a tuning run.
    temperature: NonNegative = 1.0

    @model_validator(mode="after")
    def _policy_is_named(self) -> Self:
        if (self.name == "policy") != (self.policy is not None):
            raise ValueError("Set both schedule.name=policy and schedule.policy=RUN, or neither.")
        return self

    @field_validator("factors")
    @classmethod
    def _known_factors(cls, factors: str) -> str:
        for name in map(str.strip, factors.split("*")):
            if name not in FACTORS:
                hint = suggestion(name, FACTORS)
                raise ValueError(f"schedule.factors has the unknown factor {name!r}. {hint}")
        return factors


class TrainConfig(Section):
    steps: Positive | None = None
    epochs: Positive | None = None
    batch_size: Positive = 64
    micro_batch_size: Positive | Literal["auto"] = "auto"
    ema_decay: Fraction | None = 0.999
    max_skipped: Positive = 10
    log_every: Interval = 50
    eval_every: Interval | Literal["epoch"] = 1000
    eval_examples: Positive | None = 512
    eval_train: bool = False
    eval_live: bool = False
    sample_every: Interval = 0
    checkpoint_every: Interval = 1000
    checkpoint_seconds: NonNegative = 1800.0
    keep_checkpoints: Positive = 5
    best_metric: str | None = None
    best_mode: Direction = "auto"
    init_checkpoint: str | None = None
    save: bool = True
    restore: bool = True
    summaries: bool = True
    export: bool = True
    profile_at: Natural | None = None
    cpu_alternative: str | None = None

    @property
    def evaluates(self) -> bool:
        return self.eval_every == "epoch" or self.eval_every > 0

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("Set exactly one of train.steps and train.epochs.")
        return self


class DataConfig(Section):
    """Each data source adds its own keys to these."""

    balanced: bool = False
    workers: Annotated[Natural, Field(le=256)] = 0

    def fetch(self) -> None:
        """Download the data, if it is absent and can be downloaded."""


class RunConfig(Section):
    """Each task adds its model and loss to these."""

    task: str
    seed: Natural = 0
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool = False
    data: DataConfig = DataConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    diagnostics: DiagnosticsConfig = DiagnosticsConfig()
    train: TrainConfig

    @model_validator(mode="after")
    def _evaluates_if_needed(self) -> Self:
        parts = (self.diagnostics.debugger, self.diagnostics.variance, self.diagnostics.curvature)
        if (any(parts) or self.schedule.policy) and not self.train.evaluates:
            raise ValueError("Diagnostics and policies act at evaluations. Set train.eval_every.")
        return self

    def require_fair(self, metric: str, use: str) -> None:
        """Refuse an evaluated metric that must not influence training."""

    def fetch(self) -> None:
        """Download whichever data sets are absent."""
        for _, section in self:
            if isinstance(section, DataConfig):
                section.fetch()
