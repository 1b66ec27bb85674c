"""Cross-validation by scikit-learn's rules, on this package's held-out predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring

from ._assembly import make_path, r_squared, warn_unless_converged
from ._problem import Problem
from ._types import Array
from ._validation.held_out import HeldOut
from ._validation.scoring import fold_means
from ._validation.search import Search
from .results import Fit


class _Predicted(RegressorMixin, BaseEstimator):
    """Lets a scorer, which calls an estimator, score predictions that already exist."""

    def fit(self, X: Any, y: Any) -> "_Predicted":
        return self

    def predict(self, predictions: Array) -> Array:
        return predictions


def fold_squared_errors(result: HeldOut) -> Array:
    errors, trial = result.squared_errors(), result.trial
    if errors is not None:
        return errors
    return fold_means(trial.folds, result.residuals() ** 2)


def mean_over_folds(results: list[HeldOut]) -> Array:
    """`ElasticNetCV`'s table: the least unweighted mean among the l1_ratios, then every fold's."""
    errors = np.array([fold_squared_errors(result) for result in results])
    return np.vstack([errors.mean(axis=1).min(axis=0), *errors])


def ridge_score(scoring: Any, leave_one_out: bool, weights: Array | None) -> Callable[..., Array]:
    """`RidgeCV`'s table: one row, the negated score over all the responses given."""

    def squared_error(results: list[HeldOut]) -> Array:
        rows = results[0].trial.folds.rows
        shares = np.ones(len(rows)) / len(rows) if weights is None else weights[rows] / len(weights)
        return np.mean([shares @ fold_squared_errors(result) for result in results], axis=0)[None]

    def r2(results: list[HeldOut]) -> Array:
        scores = []
        for result in results:
            folds, y, errors = result.trial.folds, result.trial.y, fold_squared_errors(result)
            tests = map(folds.testing, range(len(folds)))
            totals = np.array([[rows.weights @ rows.center(y)[1] ** 2] for rows in tests])
            scores.append(r_squared(errors, totals))
        return -np.mean(scores, axis=(0, 1))[None]

    def by_scorer(results: list[HeldOut]) -> Array:
        scorer, folds = check_scoring(_Predicted(), scoring), results[0].trial.folds
        parts = [slice(None)] if leave_one_out else map(folds.places, range(len(folds)))
        Y = np.column_stack([result.trial.y[folds.rows] for result in results])
        predictions = Y - np.stack([result.residuals().T for result in results], axis=2)
        if len(results) == 1:
            predictions, Y = predictions[..., 0], Y[:, 0]
        scores = []
        for part in parts:
            extra = {} if weights is None else {"sample_weight": weights[folds.rows[part]]}
            scores.append([scorer(_Predicted(), p[part], Y[part], **extra) for p in predictions])
        return -np.mean(scores, axis=0)[None]

    return by_scorer if scoring is not None else squared_error if leave_one_out else r2


def chosen_models(problem: Problem, search: Search, trials: list[int]) -> list[Fit]:
    """These trials' models on all the data, at the best lam."""
    models = []
    for index in trials:
        result, place = search.locate(search.best, index)
        trial = result.trial
        path = make_path(
            problem, trial.y, trial.folds.everything, trial.l1_ratio, result.model(place)
        )
        models.append(path[0])
    warn_unless_converged(problem, np.append(search.gaps(), [model.gap for model in models]))
    return models


def row_results(
    searches: list[Search], lams: Array, weights: Array | None, scoring: Any, y: Array
) -> Array:
    """`RidgeCV.cv_results_`: each row's weighted squared error, or a scorer's prediction."""
    tables = []
    for search in searches:
        nearest = np.abs(search.lams[0] - lams[:, None]).argmin(axis=1)
        for k, trial in enumerate(search.trials):
            table = np.zeros((len(y), len(lams)))
            residuals = np.hstack([results[k].residuals() for results in search.rounds])
            table[trial.folds.rows] = residuals[:, search.order[nearest]]
            if scoring is None:
                tables.append(table**2 * (1.0 if weights is None else weights[:, None]))
            else:
                tables.append(trial.y[:, None] - table)
    return np.stack(tables, axis=1) if y.ndim == 2 else tables[0]
