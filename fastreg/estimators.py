"""Estimators with scikit-learn's parameters, objectives and attributes.

All six also take `standardize`, `penalty_factor` and `bounds`. `tol` is the largest relative
duality gap and `max_iter` the most sweeps for each alpha. Parameters that only pick a method
(`precompute`, `selection`, `solver`, `gcv_mode`, `copy_X`, `random_state`) have no effect.
"""

import numbers
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
import sklearn.exceptions
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from . import _estimator_search as rules
from . import exceptions
from ._checks import flag, floats, integer, number
from ._fitting import fit_all
from ._frames import is_frame, real_values, require_same_rows
from ._options import DEFAULTS, bound_pair, given_lams, make_grid, running_with
from ._prediction import predict
from ._responses import read_data
from ._types import Array
from ._validation.folds import Folds, make_splits
from ._validation.held_out import Trial
from ._validation.search import Search, run_searches
from ._validation.tuning import l1_shares
from .exceptions import _warning_as
from .results import Fit

_FLAGS = ("positive", "warm_start", "copy_X", "store_cv_results", "alpha_per_target")


class ConvergenceWarning(exceptions.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """What the estimators give, so that a filter on either library's warning catches it."""


@dataclass(repr=False, eq=False, kw_only=True)
class _LinearModel(RegressorMixin, BaseEstimator):
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    # A frame's column names of any type: `feature_names_in_` holds only text.
    _column_names = None

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        predictions = predict(X, np.atleast_2d(self.coef_), self.intercept_, self._column_names)
        return predictions if self.coef_.ndim == 2 else predictions[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R^2 of the predictions for X."""
        require_same_rows(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, real_values("y", y), sample_weight)

    def _checked(self, X: Any, reset: bool) -> Any:
        """Record or compare X's columns. Frames and real matrices stay as they are stored."""
        as_stored = is_frame(X) or _is_real_matrix(X)
        if reset and as_stored and isinstance(X, np.ndarray):
            # scikit-learn's search for column names would be a large part of a small fit.
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=as_stored,
            accept_sparse=True,
            ensure_all_finite=False,
        )

    def _prepare(self, X: Any, y: Any, sample_weight: Any, **by_row: Any) -> tuple[Any, Array, Any]:
        """X, y as an array, and the parameters as options."""
        require_same_rows(X=X, y=y, sample_weight=sample_weight, **by_row)
        X = self._checked(X, reset=True)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        y = real_values("y", y)
        if y.ndim != 1 and not (y.ndim == 2 and isinstance(self, MultiOutputMixin)):
            y = column_or_1d(y, warn=True)
        return X, y, self._options() | {"sample_weight": sample_weight}

    def _options(self) -> Any:
        flags = {name: flag(name, getattr(self, name)) for name in _FLAGS if name in vars(self)}
        bounds = self.bounds
        if flags.get("positive"):
            bounds = (0.0, None if bounds is None else bound_pair(bounds)[1])
        tol = number("tol", getattr(self, "tol", DEFAULTS["tol"]), 0.0)
        sweeps, jobs = getattr(self, "max_iter", None), getattr(self, "n_jobs", None)
        verbose = getattr(self, "verbose", False)
        level = isinstance(verbose, numbers.Integral)
        return DEFAULTS | {
            "l1_ratio": getattr(self, "l1_ratio", 0.0),
            "fit_intercept": self.fit_intercept,
            "standardize": self.standardize,
            "penalty_factor": self.penalty_factor,
            "bounds": bounds,
            "tol": tol or 1e-12,  # scikit-learn allows 0
            "max_iter": DEFAULTS["max_iter"] if sweeps is None else sweeps,
            "n_threads": None if jobs is None or integer("n_jobs", jobs, -np.inf) < 1 else jobs,
            "progress": bool(verbose) if level else flag("verbose", verbose),
        }

    def _adopt(self, models: list[Fit], y: Array) -> None:
        coefs, intercepts = (
            np.array([m.coef for m in models]),
            np.array([m.intercept for m in models]),
        )
        self._column_names = models[0].feature_names
        self.coef_ = coefs if len(models) > 1 else coefs[0]
        self.intercept_: Any = intercepts if y.ndim == 2 else intercepts[0]
        if not self.fit_intercept:
            self.intercept_ = 0.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_real_matrix(X: Any) -> bool:
    dtype, shape = getattr(X, "dtype", None), getattr(X, "shape", ())
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and len(shape) == 2 and all(shape)


class _Tuned(BaseEstimator):
    """The splitter of a CV estimator, and the routing of `groups` to it."""

    cv: Any
    # Unless the user asks otherwise, `groups` is routed here only if the splitter wants it.
    __metadata_request__fit: ClassVar = {"groups": False}

    def _splitter(self, groups: Any) -> Any:
        splitter = check_cv(self.cv)
        counted = self.cv is None or isinstance(self.cv, numbers.Integral)
        return GroupKFold(splitter.n_splits) if counted and groups is not None else splitter

    def get_metadata_routing(self) -> MetadataRouter:
        router = MetadataRouter(owner=self).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="split")
        return router.add(splitter=self.cv, method_mapping=mapping)


def _total_weight(sample_weight: Any, n: int) -> float:
    """The factor between ridge's alpha and lam. Bad weights are reported when they are used."""
    weights = floats("sample_weight", 1.0 if sample_weight is None else sample_weight)
    total = float(weights.sum() if weights.ndim else n * weights)
    return total if 0 < total < np.inf else 1.0


@dataclass(repr=False, eq=False, kw_only=True)
class _Descent(_LinearModel):
    precompute: Any = False
    max_iter: int = DEFAULTS["max_iter"]
    copy_X: bool = True
    tol: float = DEFAULTS["tol"]
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    def _adopt(self, models: list[Fit], y: Array) -> None:
        super()._adopt(models, y)
        gaps, sweeps = np.array([m.gap for m in models]), [m.n_iter for m in models]
        self.dual_gap_: Any = gaps if models[1:] else gaps[0]
        self.n_iter_: Any = sweeps if models[1:] else sweeps[0]


@dataclass(repr=False, eq=False)
class ElasticNet(MultiOutputMixin, _Descent):
    """Minimises |y - Xw|^2 / (2 n) + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        X, y, options = self._prepare(X, y, sample_weight)
        starts = getattr(self, "_models", None) if self.warm_start else None
        if starts and (len(starts), len(starts[0].coef)) != (y[:1].size, X.shape[1]):
            starts = None
        with _warning_as(ConvergenceWarning):
            self._models = fit_all(X, y, "raise", number("alpha", self.alpha, 0.0), starts, options)
        self._adopt(self._models, y)
        return self

    @property
    def sparse_coef_(self) -> scipy.sparse.csr_matrix:
        return scipy.sparse.csr_matrix(self.coef_)


@dataclass(repr=False, eq=False)
class Lasso(ElasticNet):
    """Minimises |y - Xw|^2 / (2 n) + alpha |w|_1."""

    l1_ratio: float = field(default=1.0, init=False)


@dataclass(repr=False, eq=False)
class Ridge(MultiOutputMixin, _LinearModel):
    """Minimises |y - Xw|^2 + alpha |w|^2. `alpha` may hold one value for each output."""

    alpha: Any = 1.0
    _: KW_ONLY
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = DEFAULTS["tol"]
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, options = self._prepare(X, y, sample_weight)
        alphas: Any = given_lams(self.alpha, "alpha")
        if alphas is None or len(alphas) not in (1, y[:1].size):
            raise ValueError(
                f"alpha must be one value, or one for each of the {y[:1].size} outputs."
            )
        lams = alphas / _total_weight(sample_weight, len(y))
        with _warning_as(ConvergenceWarning):
            models = fit_all(X, y, "raise", lams, None, options)
        self._adopt(models, y)
        self.n_iter_ = np.array([max(model.n_iter, 1) for model in models])
        self.solver_ = "cholesky" if self.solver == "auto" else self.solver
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetCV(_Descent, _Tuned):
    """`ElasticNet` with alpha, and `l1_ratio` if that is a sequence, chosen by cross-validation.

    `alphas` is a grid, or the length of an automatic one that starts `eps` deep and grows while
    the best alpha is at its end.
    """

    l1_ratio: Any = 0.5
    eps: float = 1e-3
    alphas: Any = 100
    precompute: Any = "auto"
    cv: Any = None
    verbose: Any = 0
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y, options = self._prepare(X, y, sample_weight, groups=groups)
        problem, ((target, rows),) = read_data(X, y, None, options)
        shares = l1_shares(self.l1_ratio)
        splits = make_splits(self._splitter(groups), groups, X, y, problem.weights, None)
        folds = Folds(splits, problem.weights, rows)
        automatic = self.alphas is None or isinstance(self.alphas, numbers.Integral)
        count = integer("alphas", self.alphas, 1) if automatic and self.alphas is not None else 100
        lams = None if automatic else given_lams(self.alphas, "alphas")
        eps = number("eps", self.eps, 0.0, 1.0)
        # With eps=1 every alpha is the largest, which is solved once.
        depth = (1, None) if eps == 1 else (count, number("eps", eps, 0.0, strict=True))
        grids = [make_grid(problem, rows.weights, lams, *depth) for _ in shares]
        trials = [Trial(target, folds, share) for share in shares]
        search = Search(trials, grids, rules.mean_over_folds, float(np.var(target)), automatic)
        with running_with(options), _warning_as(ConvergenceWarning):
            run_searches(problem, [search])
            errors = search.table[1:].reshape(len(shares), len(folds), -1).transpose(0, 2, 1)
            winner = int(errors[:, search.best].mean(axis=1).argmin())
            self._adopt(rules.chosen_models(problem, search, [winner]), y)
        self.alpha_ = search.lams[winner, search.best]
        if "l1_ratio" in self.get_params(deep=False):
            self.l1_ratio_ = shares[winner]
        self.alphas_ = search.lams if automatic and shares[1:] else search.lams[0]
        if lams is not None:  # with any repeated values
            self.alphas_ = np.sort(lams)[::-1]
            errors = errors[:, np.searchsorted(-search.lams[0], -self.alphas_)]
        elif eps == 1:
            self.alphas_, errors = self.alphas_.repeat(count, axis=-1), errors.repeat(count, axis=1)
        self.mse_path_ = np.squeeze(errors)
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class LassoCV(ElasticNetCV):
    """`Lasso` with alpha chosen by cross-validation. See `ElasticNetCV` for the grid."""

    l1_ratio: float = field(default=1.0, init=False)
    verbose: Any = False


@dataclass(repr=False, eq=False)
class RidgeCV(MultiOutputMixin, _LinearModel, _Tuned):
    """`Ridge` with alpha chosen by leave-one-out, or by the folds of `cv`.

    Without `alphas`, the grid spans the spectrum of X and grows while the best is at its end.
    With `groups` and no `cv`, one group is left out at a time.
    """

    alphas: Any = None
    _: KW_ONLY
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        given_y = y
        X, y, options = self._prepare(X, y, sample_weight, groups=groups)
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise ValueError("store_cv_results and alpha_per_target need leave-one-out: cv=None.")
        problem, responses = read_data(X, y, "raise", options)
        if len(y) == 1:
            raise ValueError("RidgeCV cannot hold a row out of n_samples=1. Use Ridge.")
        alphas, total = given_lams(self.alphas, "alphas"), _total_weight(sample_weight, len(y))
        splitter = "loo" if self.cv is None else self._splitter(groups)
        splits = make_splits(splitter, groups, X, y, problem.weights, 0)
        folds = Folds(splits, problem.weights, responses[0].rows)
        weights = None if sample_weight is None else folds.everything.weights * total
        trials = [Trial(target, folds, 0.0, fixed_alpha=True) for target, _ in responses]
        grid = make_grid(
            problem, problem.weights, None if alphas is None else alphas / total, 100, None
        )
        # Scores other than the squared error are taken to be of order one.
        scale = float(np.var(y, axis=0).mean()) if self.cv is None else 1.0
        separate = self.alpha_per_target and len(trials) > 1
        grows = alphas is None and not (separate and self.store_cv_results)

        def search(some: list[Trial], truth: Any) -> Search:
            score = rules.RidgeScore(
                self.scoring, self.cv is None, X, truth, weights is not None, total, self._ridge
            )
            return Search(some, [grid] * len(some), score, scale, grows)

        searches = [search([t], t.y) for t in trials] if separate else [search(trials, given_y)]
        with running_with(options), _warning_as(ConvergenceWarning):
            run_searches(problem, searches)
            chosen = [rules.chosen_models(problem, s, list(range(len(s.trials)))) for s in searches]
        self._adopt([model for models in chosen for model in models], y)
        best = np.array([s.lams[0, s.best] for s in searches]) * total
        if alphas is not None:  # the caller's own values, not their round trip through lam
            best = alphas[np.abs(alphas - best[:, None]).argmin(axis=1)]
        scores = np.array([-s.table[0, s.best] for s in searches])
        self.alpha_: Any = best if separate else best[0]
        self.best_score_: Any = scores if self.alpha_per_target and y.ndim == 2 else scores[0]
        self.alphas_ = (
            np.unique(np.hstack([s.lams[0] for s in searches])) * total
            if alphas is None
            else alphas
        )
        if self.store_cv_results:
            self.cv_results_ = rules.row_results(
                searches, self.alphas_ / total, weights, self.scoring, y
            )
        return self

    def _ridge(self, alpha: float) -> Ridge:
        return Ridge(
            alpha, **{shared.name: getattr(self, shared.name) for shared in fields(_LinearModel)}
        )
