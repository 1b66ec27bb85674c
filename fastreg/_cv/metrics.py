"""Errors of held-out predictors, by fold, and their standard error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._model import Folds, Loss
from .._runtime import Array
from .held_out import HeldOut

# With fewer rows a fold than this, the standard error is taken over rows.
ROWS_PER_FOLD = 3


class Metric:
    def __init__(self, metric: str | Callable[[Array, Array], Any]) -> None:
        if not callable(metric) and metric not in ("mse", "mae"):
            raise ValueError(f"metric must be 'mse', 'mae' or a function, not {metric!r}.")
        self._metric, self.is_deviance = metric, metric == "mse"
        name = getattr(metric, "__name__", "loss") if callable(metric) else metric
        self.name = name if name.isidentifier() else "loss"

    def errors(self, loss: Loss, rows: Array, predictors: Array) -> Array:
        """The error of each of these rows' predictors, for a loss of one output."""
        if self.is_deviance:
            return loss.deviances(rows, predictors)
        if not callable(self._metric):
            return np.abs(predictors - loss.observed(rows))
        baseline = loss.responses.baselines[loss.outputs]
        y = loss.responses.given[loss.outputs][0, rows]
        predictions = predictors[..., 0].T + baseline
        columns = [np.asarray(self._metric(y.copy(), column), float) for column in predictions]
        if any(column.shape != y.shape for column in columns):
            raise ValueError("metric must return one loss for each row, not their mean.")
        if not np.isfinite(columns).all():
            raise ValueError("metric returned NaN or infinity. It must always be finite.")
        return np.array(columns).T[..., None]

    def training_errors(self, result: HeldOut) -> Array:
        """The error of each of the full data's models, on the rows that it was fitted to."""
        task, models, design = result.trial.task, result.solution, result.solver.problem.design
        if self.is_deviance:
            return models.deviance[:, 0]
        live = task.rows.weights.nonzero()[0]
        parts = (models[some].predictors(design, live) for some in result.few_models())
        errors = (self.errors(task.loss, live, predictors)[..., 0] for predictors in parts)
        return np.concatenate([task.rows.weights[live] @ part for part in errors])

    def of_empty_model(self, loss: Loss) -> float:
        rows = loss.responses.rows
        live = rows.weights.nonzero()[0]
        null = np.broadcast_to(loss.null_model(rows)[0], (len(live), 1, 1))
        return float(rows.weights[live] @ self.errors(loss, live, null)[:, 0, 0])

    def table(self, results: list[HeldOut]) -> Array:
        """A search's score. Rows: the mean error, its standard error, then each fold's error."""
        (result,) = results
        folds, loss = result.trial.folds, result.trial.task.loss
        if self.is_deviance and _independent_folds(folds):
            return _table(folds, result.fold_deviances()[..., 0], None)
        parts = (self.errors(loss, folds.rows, result.predictors(s)) for s in result.few_models())
        return np.hstack([_table(folds, folds.means(part)[..., 0], part[..., 0]) for part in parts])


def _independent_folds(folds: Folds) -> float:
    """The folds in one repeat, or 0 where rows must take their place."""
    count = len(folds) * np.count_nonzero(folds.times_tested) / len(folds.rows)
    return count if count > 1 + 1e-9 and len(folds.rows) >= ROWS_PER_FOLD * len(folds) else 0.0


def _table(folds: Folds, by_fold: Array, by_row: Any) -> Array:
    units = _independent_folds(folds)
    values, weights = (by_fold, folds.weights) if units else (by_row, folds.row_weights)
    shares, units = weights / weights.sum(), units or float(np.count_nonzero(folds.times_tested))
    mean = shares @ values
    variance = shares @ (values - mean) ** 2
    return np.vstack([mean, np.sqrt(variance / max(units - 1, 1)), by_fold])
