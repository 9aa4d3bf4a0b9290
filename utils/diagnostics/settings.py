"""The `diagnostics` section. Each part is off unless it is given."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from utils.config import Fraction, Natural, Positive, Section


class DebuggerConfig(Section):
    activations: bool = True
    residuals: bool = False
    save_every: Positive = 1


class VarianceConfig(Section):
    ema_beta: Fraction


class CurvatureConfig(Section):
    name: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")] = "hessian"
    num_batches: Positive = 10
    num_lanczos_steps: Positive = 60
    num_eigens: Natural = 5
    num_eval_draws: Natural = 3
    eval_hessian: bool = True
    eval_hess_grad_overlap: bool = True
    eval_gradient_covariance: bool = False
    compute_stats: bool = False
    compute_interps: bool = False
    num_points: Annotated[Positive, Field(ge=2, le=1000)] = 20
    interval: tuple[float, float] = (-0.1, 0.1)
    sigma: Annotated[float, Field(gt=0)] | None = None  # By default 1% of the spectrum's width.

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if 2 * self.num_eigens >= self.num_lanczos_steps:
            raise ValueError(
                "diagnostics.curvature.num_eigens must be under half the Lanczos steps."
            )
        if self.num_eval_draws > self.num_batches:
            raise ValueError("diagnostics.curvature.num_eval_draws cannot exceed num_batches.")
        if self.name == "debugger":
            raise ValueError("diagnostics.curvature.name is the debugger's log. Choose another.")
        return self


class DiagnosticsConfig(Section):
    debugger: DebuggerConfig | None = None
    variance: VarianceConfig | None = None
    curvature: CurvatureConfig | None = None
    micro_batch_size: Positive | None = None  # By default, the trainer's.
