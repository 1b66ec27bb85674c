"""Losses of held-out predictions, by fold, and their standard error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime import split
from .._types import Array
from .folds import Folds
from .held_out import HeldOut

# With fewer rows a fold than this, the standard error is taken over rows.
ROWS_PER_FOLD = 3
PREDICTIONS_AT_ONCE = 1 << 23


class Metric:
    def __init__(self, metric: str | Callable[[Array, Array], Any]) -> None:
        if not callable(metric) and metric not in ("mse", "mae"):
            raise ValueError(f"metric must be 'mse', 'mae' or a function, not {metric!r}.")
        self._metric, self.is_squared = metric, metric == "mse"
        name = getattr(metric, "__name__", "loss") if callable(metric) else metric
        self.name = name if name.isidentifier() else "loss"

    def losses(self, y: Array, residuals: Array) -> Array:
        """The loss of each row under each column of residuals."""
        if not callable(self._metric):
            return np.square(residuals) if self.is_squared else np.abs(residuals)
        columns = [np.asarray(self._metric(y.copy(), y - r), float) for r in residuals.T]
        if any(column.shape != y.shape for column in columns):
            raise ValueError("metric must return one loss for each row, not their mean.")
        if not np.isfinite(columns).all():
            raise ValueError(
                "metric returned NaN or infinity. It must be finite for any prediction."
            )
        return np.array(columns).T


def independent_folds(folds: Folds) -> float:
    """The folds in one repeat, or 0 where rows must take their place."""
    count = len(folds) * np.count_nonzero(folds.times_tested) / len(folds.rows)
    return count if count > 1 + 1e-9 and len(folds.rows) >= ROWS_PER_FOLD * len(folds) else 0.0


def error_table(result: HeldOut, metric: Metric) -> Array:
    """Rows: the mean error, its standard error, then each fold's error."""
    folds, y = result.trial.folds, result.trial.y
    errors = result.squared_errors() if metric.is_squared and independent_folds(folds) else None
    if errors is not None:
        return _table(folds, errors, errors)
    parts = few(len(result.lams), len(folds.rows))
    losses = (metric.losses(y[folds.rows], result.residuals(part)) for part in parts)
    return np.hstack([_table(folds, fold_means(folds, some), some) for some in losses])


def few(models: int, rows: int) -> list[slice]:
    """Ranges of models whose predictions for so many rows take little memory."""
    return split(models, -(-models * rows // PREDICTIONS_AT_ONCE))


def _table(folds: Folds, errors: Array, losses: Array) -> Array:
    units = independent_folds(folds)
    values, weights = (errors, folds.weights) if units else (losses, folds.row_weights)
    shares, units = weights / weights.sum(), units or float(np.count_nonzero(folds.times_tested))
    mean = np.einsum("k,kl->l", shares, values)
    deviations = values - mean
    variance = np.einsum("k,kl,kl->l", shares, deviations, deviations)
    return np.vstack([mean, np.sqrt(variance / max(units - 1, 1)), errors])


def fold_means(folds: Folds, values: Array) -> Array:
    if len(folds) == len(folds.rows):
        return values
    sums = np.add.reduceat(values * folds.row_weights[:, None], folds.starts[:-1])
    return sums / folds.weights[:, None]
