"""Errors of held-out predictors, by fold, and their standard error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._model import Family, Folds, Loss, PartialLikelihood
from .._runtime import Array
from .held_out import HeldOut
from .scores import auc, concordance, correlation

# With fewer rows a fold than this, the standard error is taken over rows.
ROWS_PER_FOLD = 3
# These compare rows, and their error is one minus the score.
SCORES = ("auc", "concordance", "correlation")
METRICS = {
    "gaussian": ("mse", "mae", "deviance", "correlation"),
    "binomial": ("deviance", "error_rate", "auc", "mse", "mae", "correlation"),
    "multinomial": ("deviance", "error_rate", "mse", "mae"),
    "poisson": ("deviance", "mse", "mae", "correlation"),
    "cox": ("deviance", "concordance"),
}


class Metric:
    def __init__(self, metric: str | Callable[[Array, Array], Any] | None, family: Family) -> None:
        known = METRICS[family.name]
        self._metric = metric = known[0] if metric is None else metric
        if not (callable(metric) or (isinstance(metric, str) and metric in known)):
            raise ValueError(
                f"metric must be {', '.join(map(repr, known))} or a function for the "
                f"{family.name} family, not {metric!r}."
            )
        self.is_deviance = metric in ("deviance", known[0])
        self.is_score = not callable(metric) and metric in SCORES
        self.name = metric if isinstance(metric, str) else getattr(metric, "__name__", "loss")
        if callable(metric) and (self.name in SCORES or not self.name.isidentifier()):
            self.name = "loss"

    def mean_error(self, loss: Loss, rows: Array, predictors: Array, weights: Array) -> Array:
        """Each model's error over these rows, which rise and have these positive weights."""
        if isinstance(loss, PartialLikelihood) and not callable(self._metric):
            return self._of_survival(loss, rows, predictors, weights)
        if not self.is_score:
            return weights @ self._errors(loss, rows, predictors) / weights.sum()
        if len(loss.Y) > 1:
            raise ValueError(f"metric={self.name!r} needs one response. Use 'mse' or 'mae'.")
        y = (loss.Y[0] if loss.family.has_classes else loss.given)[rows]
        if self.name == "auc":  # links keep the order that probabilities of 0 and 1 would lose
            return 1 - auc(y, loss.links(rows, predictors)[..., 0], weights)
        return 1 - correlation(y, loss.predictions(rows, predictors)[..., 0], weights)

    def _of_survival(
        self, loss: PartialLikelihood, rows: Array, predictors: Array, weights: Array
    ) -> Array:
        """For the deviance, these must be all of the loss's rows with weight."""
        if self.is_deviance:
            everywhere = np.zeros((loss.Y.size, *predictors.shape[1:]))
            everywhere[rows] = predictors
            return loss.mean_deviances(loss.rows, everywhere)
        sets = loss.lifetimes.risk_sets(rows)
        places = rows.searchsorted(sets.rows)
        return 1 - concordance(sets, loss.links(rows, predictors)[places, :, 0], weights[places])

    def _errors(self, loss: Any, rows: Array, predictors: Array) -> Array:
        """One for each row and model."""
        if self.is_deviance:
            return _over_outputs(loss.deviances(rows, predictors))
        if callable(self._metric):
            return _by_function(self._metric, loss.given[rows], loss.predictions(rows, predictors))
        if self.name == "error_rate":
            shares = loss.Y.T[rows] if len(loss.Y) > 1 else np.abs(loss.Y.T[rows] - [1, 0])
            return 1 - np.take_along_axis(shares, likeliest(loss.links(rows, predictors)), 1)
        size = np.square if self.name == "mse" else np.abs
        return _over_outputs(size(loss.errors(rows, predictors)))

    def training_errors(self, result: HeldOut) -> Array:
        """The error of each of the full data's models, on the rows that it was fitted to."""
        task, models, design = result.trial.task, result.solution, result.solver.problem.design
        if self.is_deviance:
            return models.deviance[:, 0]
        live = task.rows.weights.nonzero()[0]
        parts = (models[some].predictors(design, live) for some in result.few_models())
        weights = task.rows.weights[live]
        return np.concatenate([self.mean_error(task.loss, live, part, weights) for part in parts])

    def of_empty_model(self, loss: Loss) -> float:
        live = loss.rows.weights.nonzero()[0]
        null = np.tile(loss.null_model(loss.rows)[0], (len(live), 1, 1))
        return self.mean_error(loss, live, null, loss.rows.weights[live]).item()

    def table(self, result: HeldOut) -> Array:
        """A column for each lam: the mean error, its standard error, then each fold's error."""
        folds, loss = result.trial.folds, result.trial.task.loss
        if self.is_deviance and (_independent_folds(folds) or isinstance(loss, PartialLikelihood)):
            return _table(folds, _over_outputs(result.fold_deviances()), None)
        parts = map(result.predictors, result.few_models())
        return np.hstack([self._table_of(folds, loss, predictors) for predictors in parts])

    def _table_of(self, folds: Folds, loss: Loss, predictors: Array) -> Array:
        if not self.is_score:
            errors = self._errors(loss, folds.rows, predictors)
            return _table(folds, folds.means(errors[..., None])[..., 0], errors)
        by_fold = [
            self.mean_error(loss, folds.rows[own], predictors[own], folds.row_weights[own])
            for own in map(folds.places, range(len(folds)))
        ]
        return _table(folds, np.array(by_fold), None)


def likeliest(links: Array) -> Array:
    """The code of the likeliest class. A lone link is that of the second class."""
    return links.argmax(axis=-1) if links.shape[-1] > 1 else (links[..., 0] > 0).astype(int)


def _over_outputs(errors: Array) -> Array:
    """Their sum. NumPy is slow to sum along an axis of length one."""
    return errors[..., 0] if errors.shape[2] == 1 else errors.sum(axis=2)


def _by_function(metric: Callable[[Array, Array], Any], y: Array, predictions: Array) -> Array:
    models = np.moveaxis(predictions if predictions.shape[2] > 1 else predictions[..., 0], 1, 0)
    columns = [np.asarray(metric(y.copy(), model.copy()), float) for model in models]
    if any(column.shape != y.shape[:1] for column in columns):
        raise ValueError(
            f"metric must return one loss for each row, not the shape {columns[0].shape}."
        )
    if not np.isfinite(columns).all():
        raise ValueError("metric returned NaN or infinity. It must always be finite.")
    return np.array(columns).T


def _folds_in_a_repeat(folds: Folds) -> float:
    return len(folds) * np.count_nonzero(folds.times_tested) / len(folds.rows)


def _independent_folds(folds: Folds) -> bool:
    """Whether the standard error can be taken over folds."""
    return _folds_in_a_repeat(folds) > 1 + 1e-9 and len(folds.rows) >= ROWS_PER_FOLD * len(folds)


def _table(folds: Folds, by_fold: Array, by_row: Array | None) -> Array:
    values, weights, units = by_fold, folds.weights, _folds_in_a_repeat(folds)
    if by_row is not None and not _independent_folds(folds):
        values, weights = by_row, folds.row_weights
        units = int(np.count_nonzero(folds.times_tested))
    shares = weights / weights.sum()
    mean = shares @ values
    variance = shares @ (values - mean) ** 2
    return np.vstack([mean, np.sqrt(variance / max(units - 1, 1)), by_fold])
