"""Cross-validation by scikit-learn's rules, on this package's held-out predictions."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, indexable

from .._cv import HeldOut, Metric, Search
from .._fitting import r_squared
from .._model import Folds, Rows
from .._runtime import Array
from ..exceptions import _warn

# Held-out rows that are scored all at once are cut into this many parts for a standard error.
PARTS = 10


def mean_over_folds(errors: list[Array]) -> Array:
    """A table from each l1_ratio's (folds, L) errors: the least unweighted mean, then them all."""
    return np.vstack([np.mean(errors, axis=1).min(axis=0), *errors])


def mean_squared_errors(results: list[HeldOut]) -> Array:
    """`ElasticNetCV`'s table. Its means are over the rows and any joint responses."""
    responses = len(results[0].trial.task.loss.Y)
    return mean_over_folds([each.fold_deviances().sum(axis=2) / responses for each in results])


def standard_error(by_fold: Any) -> Array:
    return np.std(by_fold, axis=0) / np.sqrt(max(len(by_fold) - 1, 1))


def _observed_and_predicted(result: HeldOut) -> tuple[Array, Array]:
    """The tested rows' y with shape (rows, K), and their predictions with shape (rows, L, K)."""
    responses, outputs = result.trial.task.loss.responses, result.trial.task.loss.outputs
    observed = responses.given[outputs].T[result.trial.folds.rows]
    return observed, result.predictors() + responses.baselines[outputs]


def _folds_lack_r2(result: HeldOut) -> bool:
    """Whether a fold has one row, or some y varies within no fold. Then the rows are pooled."""
    folds = result.trial.folds
    Y, sizes = result.trial.task.loss.observed(folds.rows), np.diff(folds.starts)
    return sizes.min() == 1 or (np.repeat(Y[folds.starts[:-1]], sizes, 0) == Y).all(axis=0).any()


def _r2(result: HeldOut) -> Array:
    """Each fold's R^2 at each lam, or one row for the pooled folds."""
    folds, errors = result.trial.folds, result.fold_deviances()
    tests: Any = map(folds.testing, range(len(folds)))
    if _folds_lack_r2(result):
        tests = [Rows(folds.everything.weights, folds.times_tested)]
        errors = np.average(errors, axis=0, weights=folds.weights, keepdims=True)
    totals = np.array([result.trial.task.loss.null_deviance(rows) for rows in tests])
    return r_squared(errors, totals[:, None]).mean(axis=2)


@dataclass(repr=False, eq=False)
class _Predicted(RegressorMixin, BaseEstimator):
    """Lets a scorer, which calls an estimator, score predictions that already exist."""

    X: Any
    predictions: Array

    def predict(self, X: Any) -> Array:
        if X is not self.X:
            raise AttributeError("Only a fitted model can predict other rows.")
        return self.predictions


def takes_weights(scorer: Any) -> bool:
    if get_config()["enable_metadata_routing"] and hasattr(scorer, "get_metadata_routing"):
        return scorer.get_metadata_routing().score.requests.get("sample_weight", False) is not False
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    if any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        return True
    _warn("scoring takes no sample_weight, so held-out rows count equally.", UserWarning)
    return False


class RidgeScore:
    """`RidgeCV`'s table: the negated score over all the responses, and for "1se" its spread."""

    def __init__(self, tuned: Any, X: Any, y: Any, weighted: bool, total_weight: float) -> None:
        self.X, self.y, self.total_weight = X, y, total_weight
        self.scoring, self.make_ridge = tuned.scoring, tuned._ridge
        self.wants_spread = tuned._wants_1se()
        self.pooled = tuned.cv is None  # all held-out rows are scored at once, not fold by fold
        if self.scoring is None:
            return
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise TypeError(f"scoring must be one name or one function, not {self.scoring!r}.")
        self.scorer = check_scoring(scoring=self.scoring)
        self.weighted = weighted and takes_weights(self.scorer)

    def __call__(self, results: list[HeldOut]) -> Array:
        (result,) = results
        if self.scoring is not None:
            by_part = -np.array(self._by_scorer(result))
            if np.isnan(by_part.sum(axis=0)).all():
                raise ValueError("scoring gave NaN for every alpha. Change it or the folds.")
        elif not self.pooled:
            by_part = -_r2(result)
        else:
            scale = self.total_weight / len(result.trial.folds.times_tested)
            by_part = scale * result.pooled_deviances().mean(axis=1)[None]
        errors = np.where(np.isnan(mean := by_part.mean(axis=0)), np.inf, mean)
        return np.array([errors, self._spread(result, by_part)] if self.wants_spread else [errors])

    def _spread(self, result: HeldOut, by_part: Array) -> Array:
        folds = result.trial.folds
        if len(by_part) > 1:
            return standard_error(by_part)
        if self.scoring is None:  # the error is a multiple of the mean square, less 1 for R^2
            mean, spread, *_ = Metric("mse", result.trial.task.loss.family).table(result)
            return (by_part[0] + (not self.pooled)) * spread / np.where(mean > 0, mean, 1.0)
        count, n = max(min(PARTS, len(folds.rows) // 3), 1), len(folds.times_tested)
        parts = (slice(first, None, count) for first in range(count))
        pairs = (([part], take_rows(self.X, folds.rows[part], n)) for part in parts)
        return standard_error([next(self._score_predictions(result, *pair)) for pair in pairs])

    def _by_scorer(self, result: HeldOut) -> list[list[float]]:
        """The scores of each part of the rows, for each alpha."""
        folds = result.trial.folds
        # Scorers made by scikit-learn only predict, and those with a negative sign are losses.
        if sign := getattr(self.scorer, "_sign", 0):
            pooled = self.pooled or (sign > 0 and _folds_lack_r2(result))
            parts = [slice(None)] if pooled else map(folds.places, range(len(folds)))
            return list(self._score_predictions(result, parts, None))
        if self.pooled:
            # A scorer that wants more than predictions, such as `coef_`, gets the refits below.
            with suppress(AttributeError):
                X = take_rows(self.X, folds.rows, len(folds.times_tested))
                return list(self._score_predictions(result, [slice(None)], X))
        alphas = result.lams * self.total_weight
        return [self._score_refits(folds, fold, alphas) for fold in range(len(folds))]

    def _score_predictions(self, result: HeldOut, parts: Any, X: Any) -> Iterator[list]:
        folds = result.trial.folds
        Y, predictions = _observed_and_predicted(result)
        predictions = predictions.transpose(1, 0, 2)
        if Y.shape[1] == 1:
            predictions, Y = predictions[..., 0], Y[:, 0]
        for part in parts:
            extra = self._weights(folds, part)
            yield [self.scorer(_Predicted(X, p[part]), X, Y[part], **extra) for p in predictions]

    def _score_refits(self, folds: Folds, fold: int, alphas: Array) -> list[float]:
        training, part = folds.training(fold), folds.places(fold)
        # Zero weights hold the test rows out, so that the training rows need no copy.
        weights = training.weights * (self.total_weight * training.total / folds.everything.total)
        models = (self.make_ridge(alpha).fit(self.X, self.y, weights) for alpha in alphas)
        X, y = (take_rows(data, folds.rows[part], len(weights)) for data in (self.X, self.y))
        return [self.scorer(model, X, y, **self._weights(folds, part)) for model in models]

    def _weights(self, folds: Folds, part: slice) -> dict[str, Array]:
        weights = folds.row_weights[part] * self.total_weight
        return {"sample_weight": weights} if self.weighted else {}


def take_rows(data: Any, rows: Array, n: int) -> Any:
    return data if np.array_equal(rows, np.arange(n)) else _safe_indexing(*indexable(data), rows)


def row_results(searches: list[Search], lams: Array, weights: Array | None, scoring: Any) -> Array:
    """`RidgeCV.cv_results_`: each row's weighted squared error, or a scorer's prediction."""
    tables = []
    for search in searches:
        nearest = np.abs(search.lams[0] - lams[:, None]).argmin(axis=1)
        rounds = [_observed_and_predicted(results[0]) for results in search.rounds]
        values = np.hstack([predicted for _, predicted in rounds])[:, search.order[nearest]]
        rows, task = search.trials[0].folds.rows, search.trials[0].task
        table = np.repeat(task.loss.responses.given[task.loss.outputs].T[:, None], len(lams), 1)
        errors = np.zeros_like(table)
        errors[rows], table[rows] = (table[rows] - values) ** 2, values
        errors *= 1.0 if weights is None else weights[:, None, None]
        tables.append(errors if scoring is None else table)
    return np.concatenate(tables, axis=2).transpose(0, 2, 1)
