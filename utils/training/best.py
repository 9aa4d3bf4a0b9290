"""The rule for the `best` checkpoint."""

import math

from utils.errors import UserError, suggestion
from utils.training.settings import TrainConfig, sign_of_better


def new_best(results: dict[str, float], best: float | None, config: TrainConfig) -> float | None:
    """The chosen metric if it strictly improves on `best`. Ties and NaN do not."""
    if config.best_metric is None:
        return None
    if config.best_metric not in results:
        hint = suggestion(config.best_metric, sorted(results))
        raise UserError(f"train.best_metric {config.best_metric!r} is not evaluated. {hint}")
    value = results[config.best_metric]
    if math.isnan(value):
        return None
    sign = sign_of_better(config.best_metric, config.best_mode)
    better = best is None or sign * value > sign * best
    return value if better else None
