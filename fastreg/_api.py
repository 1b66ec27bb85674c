"""The public functions. Each minimises, over the intercept b and the coefficients w,

    sum_i v_i loss(y_i, offset_i + b + x_i.w)
        + lam sum_j f_j [l1_ratio |s_j w_j| + (1 - l1_ratio) / 2 (s_j w_j)^2]

where the loss is half the `family`'s deviance (by default, half the squared error), v is
`sample_weight` over its sum, f is `penalty_factor`, and s is 1 or, with `standardize`, the column's
standard deviation. A Cox model has no b, and its loss is minus the log partial likelihood.
"""

from collections.abc import Sequence
from typing import Any, Unpack

from numpy.typing import ArrayLike

from ._fitting import fit_all, path_all
from ._input import CvOptions, Options, PathOptions, StabilityOptions, column_labels, takes_options
from ._stability import select_stably
from ._tuning import cv_all
from .results import ByResponse, CrossValidation, Fit, RegularizationPath, Stability

Lams = ArrayLike | None
Start = Fit | RegularizationPath | None


@takes_options
def fit(X: Any, y: Any, lam: float, *, warm_start: Start = None, **options: Unpack[Options]) -> Fit:
    """Fit one model: the lasso, unless `l1_ratio` says otherwise.

    X is an array, a memory map, a sparse matrix, a data frame, a Dask array, or what `read_bed` or
    `hstack` gives. y has one value for each of its rows.
    `lam` is the strength of the penalty; 0 is no penalty. `warm_start`,
    an earlier fit or path, changes the time and not the answer.
    """
    return fit_all(X, y, lam, warm_start, options)[0]


@takes_options
def path(X: Any, y: Any, lams: Lams = None, **options: Unpack[PathOptions]) -> RegularizationPath:
    """Fit one model for each of `lams`, and report them in that order.

    Without `lams`, the grid is `n_lams` geometric steps from the empty model down to
    `lam_min_ratio` times its lam (1e-2 if X is wide, else 1e-4); ridge's spans the spectrum of X.
    The path ends before the first model with more than `max_nonzero` non-zero coefficients.
    """
    return path_all(X, y, lams, options)[0]


@takes_options
def cv(X: Any, y: Any, lams: Lams = None, **options: Unpack[CvOptions]) -> CrossValidation:
    """Choose lam by cross-validation, and `l1_ratio` and `relax` too if they are sequences.

    The grid is that of `path`; an automatic one grows while a better lam may lie past its end, and
    `refine` adds a finer one around the best. `folds` is a count (rows shuffled by `random_state`,
    classes and events spread evenly, `groups` kept whole), a label for each row, a scikit-learn
    splitter, (train, test) index pairs or "loo". `metric` is "deviance", "mse", "mae", "auc",
    "error_rate", "concordance", "correlation" or a function (y_true, y_pred) -> each row's loss.
    """
    return cv_all(X, y, lams, options)[0]


@takes_options
def stability(X: Any, y: Any, **options: Unpack[StabilityOptions]) -> Stability:
    """Select the columns that enter early on many random halves of the rows.

    Each of `n_subsamples` halves (complementary in pairs, drawn by `random_state`, `groups` kept
    whole) selects the first `max_nonzero` penalised columns of its path. By default that is as
    many as keep the expected number of false selections within `false_positives`. A column is
    selected if its frequency reaches `threshold`. Here `standardize` defaults to True.
    """
    return select_stably(X, y, options)


@takes_options
def fit_each(
    X: Any,
    Y: Any,
    lam: float,
    *,
    warm_start: Start | Sequence[Start] = None,
    **options: Unpack[Options],
) -> ByResponse[Fit]:
    """`fit` for each column of Y, sharing the passes over X.

    With `nan_policy="omit"`, each response leaves out the rows where it is missing.
    """
    results = fit_all(X, Y, lam, warm_start, {**options, "each": True})
    return ByResponse(results, column_labels(Y))


@takes_options
def path_each(
    X: Any,
    Y: Any,
    lams: Lams = None,
    **options: Unpack[PathOptions],
) -> ByResponse[RegularizationPath]:
    """`path` for each column of Y, sharing the passes over X. See `fit_each` for `nan_policy`."""
    results = path_all(X, Y, lams, {**options, "each": True})
    return ByResponse(results, column_labels(Y))


@takes_options
def cv_each(
    X: Any, Y: Any, lams: Lams = None, **options: Unpack[CvOptions]
) -> ByResponse[CrossValidation]:
    """`cv` for each column of Y, on the same folds. See `fit_each` for `nan_policy`."""
    results = cv_all(X, Y, lams, {**options, "each": True})
    return ByResponse(results, column_labels(Y))
