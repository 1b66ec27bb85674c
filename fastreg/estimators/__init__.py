"""Estimators with scikit-learn's parameters, objectives and attributes.

All also take `standardize`, `penalty_factor` and `bounds`. `tol` is the largest relative duality
gap and `max_iter` the most sweeps for each alpha. The CV forms take `rule="1se"`, for the strongest
penalty within one standard error of the best. Parameters that only pick a method, such as
`precompute`, `selection`, `solver` and `random_state`, have no effect.
"""

import numbers
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import MultiOutputMixin

from .._cv import Search, Trial, run_searches
from .._fitting import solve_tasks
from .._input import (
    DEFAULTS,
    floats,
    integer,
    number,
    path_task,
    read_data,
    read_lams,
    read_penalties,
    read_penalty,
    read_splits,
    real_values,
    running_with,
)
from .._model import Folds, Grid, SquaredError, Task
from .._runtime import Array, running
from .._solvers.dispatch import Solver
from . import _scoring
from ._base import ConvergenceWarning as ConvergenceWarning
from ._base import LinearModel, Tuned, models_at
from ._logistic import LogisticRegression, LogisticRegressionCV
from ._poisson import PoissonRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MultiTaskElasticNet",
    "MultiTaskElasticNetCV",
    "MultiTaskLasso",
    "MultiTaskLassoCV",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
]


def _total_weight(sample_weight: Any, n: int) -> float:
    """The factor between ridge's alpha and lam. Bad weights are reported when they are used."""
    weights = floats("sample_weight", 1.0 if sample_weight is None else sample_weight)
    total = float(weights.sum() if weights.ndim else n * weights)
    return total if 0 < total < np.inf else 1.0


@dataclass(repr=False, eq=False, kw_only=True)
class _Descent(LinearModel):
    precompute: Any = False
    max_iter: int = DEFAULTS["max_iter"]
    copy_X: bool = True
    tol: float = DEFAULTS["tol"]
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"


@dataclass(repr=False, eq=False)
class ElasticNet(MultiOutputMixin, _Descent):
    """Minimises |y - Xw|^2 / (2 n) + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    warm_start: bool = False

    @running()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        X, y, options = self._prepare(X, y, sample_weight)
        models = self._fit_models(X, y, number("alpha", self.alpha, 0.0), options)
        coefs, intercepts = np.vstack([m.coef for m in models]), [m.intercept for m in models]
        self._set_model(coefs, np.hstack(intercepts), y)
        gaps, sweeps = np.array([m.gap for m in models]), [m.n_iter for m in models]
        self.dual_gap_: Any = gaps if models[1:] else gaps[0]
        self.n_iter_: Any = sweeps if models[1:] else sweeps[0]
        return self

    @property
    def sparse_coef_(self) -> scipy.sparse.csr_matrix:
        return scipy.sparse.csr_matrix(self.coef_)


@dataclass(repr=False, eq=False)
class Lasso(ElasticNet):
    """Minimises |y - Xw|^2 / (2 n) + alpha |w|_1."""

    l1_ratio: float = field(default=1.0, init=False)


@dataclass(repr=False, eq=False)
class Ridge(MultiOutputMixin, LinearModel):
    """Minimises |y - Xw|^2 + alpha |w|^2. `alpha` may hold one value for each output."""

    alpha: Any = 1.0
    _: KW_ONLY
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = DEFAULTS["tol"]
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    @running()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, options = self._prepare(X, y, sample_weight)
        alphas: Any = read_lams(self.alpha, "alpha")
        outputs = y[:1].size
        if alphas is None or len(alphas) not in (1, outputs):
            raise ValueError(f"alpha must be one value, or one for each of the {outputs} outputs.")
        problem, _, losses = read_data(X, y, options, together=len(alphas) == 1)
        penalty, rows = read_penalty(problem, options), losses[0].rows
        lams = alphas / _total_weight(sample_weight, len(y))
        tasks = [Task(loss, rows, penalty, Grid(lams[[k]])) for k, loss in enumerate(losses)]
        self._adopt(problem, solved := solve_tasks(problem, tasks), y)
        self.n_iter_ = np.maximum(np.hstack([solution.n_iter[0] for _, solution in solved]), 1)
        self.solver_ = "cholesky" if self.solver == "auto" else self.solver
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetCV(_Descent, Tuned):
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
    rule: str = "min"

    @running()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y, options = self._prepare(X, y, sample_weight, groups)
        problem, Y, (loss,) = read_data(X, y, options)
        penalties = read_penalties(problem, options)
        rows, l1_ratios = loss.rows, [penalty.l1_ratio for penalty in penalties]
        splits = read_splits(options | {"folds": self._splitter(groups)}, X, y, problem.weights)
        folds = Folds(splits, problem.weights, rows)
        automatic = self.alphas is None or isinstance(self.alphas, numbers.Integral)
        count = integer("alphas", self.alphas, 1) if automatic and self.alphas is not None else 100
        lams = None if automatic else read_lams(self.alphas, "alphas")
        eps = number("eps", self.eps, 0.0, 1.0)
        # With eps=1 every alpha is the largest, which is solved once.
        ratio = None if eps == 1 else number("eps", eps, 0.0, strict=True)
        options |= {"n_lams": count if ratio else 1, "lam_min_ratio": ratio}
        trials = [Trial(path_task(problem, loss, each, lams, options), folds) for each in penalties]
        empty_error = loss.null_deviance(rows).item() / len(Y)
        search = Search(trials, _scoring.mean_squared_errors, empty_error, automatic)
        with running_with(options):
            run_searches(Solver(problem, {rows: folds}), [search])
            errors = search.table[1:].reshape(len(l1_ratios), len(folds), -1)
            winner, index = self._choose(errors)
            ((_, model),) = best = models_at(problem, [(search, index)], winner)
        self._adopt(problem, best, y)
        self.dual_gap_, self.n_iter_ = model.gaps[0, 0], model.n_iter.item()
        self.alpha_ = search.lams[winner, index]
        if "l1_ratio" in self.get_params(deep=False):
            self.l1_ratio_ = l1_ratios[winner]
        self.alphas_ = search.lams if automatic and l1_ratios[1:] else search.lams[0]
        if lams is not None:  # with any repeated values
            self.alphas_ = np.sort(lams)[::-1]
            errors = errors[..., np.searchsorted(-search.lams[0], -self.alphas_)]
        elif eps == 1:
            self.alphas_, errors = self.alphas_.repeat(count, axis=-1), errors.repeat(count, axis=2)
        self.mse_path_ = np.squeeze(errors.transpose(0, 2, 1))
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class LassoCV(ElasticNetCV):
    """`Lasso` with alpha chosen by cross-validation. See `ElasticNetCV` for the grid."""

    l1_ratio: float = field(default=1.0, init=False)
    verbose: Any = False


@dataclass(repr=False, eq=False, kw_only=True)
class _MultiTask(LinearModel):
    """One model of all the columns of y, in which they share their features."""

    precompute: Any = field(default=False, init=False)
    positive: bool = field(default=False, init=False)
    bounds: Any = field(default=None, init=False)

    def _targets(self, y: Any) -> Array:
        if (y := real_values("y", y)).ndim == 1:
            single = type(self).__name__.removeprefix("MultiTask")
            raise ValueError(f"y has one dimension. For mono-task outputs, use {single}.")
        return y

    def _options(self) -> Any:
        return super()._options() | {"joint": True, "each": False}

    def _set_model(self, coefs: Array, intercepts: Array, y: Array) -> None:
        super()._set_model(coefs, intercepts, y)
        self.coef_ = coefs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


@dataclass(repr=False, eq=False)
class MultiTaskElasticNet(_MultiTask, ElasticNet):
    """`ElasticNet` with the norm of each feature's coefficients in the place of their L1 terms."""


@dataclass(repr=False, eq=False)
class MultiTaskLasso(_MultiTask, Lasso):
    """Minimises |Y - XW|^2 / (2 n) + alpha times the sum of each feature's coefficients' norm."""


@dataclass(repr=False, eq=False, kw_only=True)
class MultiTaskElasticNetCV(_MultiTask, ElasticNetCV):
    """`MultiTaskElasticNet`, tuned as `ElasticNetCV` is."""


@dataclass(repr=False, eq=False, kw_only=True)
class MultiTaskLassoCV(_MultiTask, LassoCV):
    """`MultiTaskLasso`, tuned as `LassoCV` is."""


@dataclass(repr=False, eq=False)
class RidgeCV(MultiOutputMixin, LinearModel, Tuned):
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
    rule: str = "min"

    @running()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        given_y = y
        X, y, options = self._prepare(X, y, sample_weight, groups)
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise ValueError("store_cv_results and alpha_per_target need leave-one-out: cv=None.")
        problem, Y, (loss,) = read_data(X, y, options, together=True)
        penalty = read_penalty(problem, options)
        if len(y) == 1:
            raise ValueError("RidgeCV cannot hold a row out of n_samples=1. Use Ridge.")
        alphas, total = read_lams(self.alphas, "alphas"), _total_weight(sample_weight, len(y))
        splitter = "loo" if self.cv is None else self._splitter(groups)
        splits = read_splits(options | {"folds": splitter}, X, y, problem.weights)
        folds = Folds(splits, problem.weights, rows := loss.rows)
        weights = None if sample_weight is None else rows.weights * total
        lams = None if alphas is None else alphas / total
        # The empty model's error. The folds' scores, such as R^2, are taken to be of order one.
        scale = loss.null_deviance(rows).mean() * total / len(y) if self.cv is None else 1.0
        separate = self.alpha_per_target and len(Y) > 1
        grows = alphas is None and not (separate and self.store_cv_results)

        def search(some: Any, truth: Any) -> Search:
            score = _scoring.RidgeScore(self, X, truth, weights is not None, total)
            trial = Trial(path_task(problem, some, penalty, lams, options), folds, fixed_alpha=True)
            return Search([trial], score, scale, grows)

        assert isinstance(loss, SquaredError)
        if separate:
            searches = list(map(search, loss.separated(), Y, strict=True))
        else:
            searches = [search(loss, given_y)]
        run_searches(Solver(problem, {rows: folds}), searches)
        chosen = [(s, self._by_rule(s.table[0], s.table[-1, s.best], s.best)) for s in searches]
        self._adopt(problem, models_at(problem, chosen), y)
        best = np.array([s.lams[0, index] for s, index in chosen]) * total
        if alphas is None:
            alphas = np.unique(np.hstack([s.lams[0] for s in searches])) * total
        else:  # the caller's own values, not their round trip through lam
            best = alphas[np.abs(alphas - best[:, None]).argmin(axis=1)]
        scores = np.array([-s.table[0, index] for s, index in chosen])
        self.alpha_: Any = best if separate else best[0]
        self.best_score_: Any = scores if self.alpha_per_target and y.ndim == 2 else scores[0]
        self.alphas_ = alphas
        if self.store_cv_results:
            table = _scoring.row_results(searches, alphas / total, weights, self.scoring)
            self.cv_results_ = table if y.ndim == 2 else table[:, 0]
        return self

    def _ridge(self, alpha: float) -> Ridge:
        shared = {each.name: getattr(self, each.name) for each in fields(LinearModel)}
        return Ridge(alpha, **shared)
