"""What all estimators share: scikit-learn's checks and routing, and the parameters as options."""

import numbers
from dataclasses import dataclass, fields
from typing import Any, ClassVar, cast

import numpy as np
import sklearn.exceptions
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .. import exceptions
from .._cv import Search
from .._fitting import Solved, coefs_and_intercepts, fit_all, warn_unless_converged
from .._input import (
    DEFAULTS,
    Genotypes,
    Stack,
    flag,
    integer,
    is_frame,
    number,
    real_values,
    require_same_rows,
)
from .._model import Coefs, Encoding, Problem
from .._output.prediction import multiply
from .._runtime import Array
from ..results import Fit
from ._scoring import standard_error

_FLAGS = ("positive", "warm_start", "copy_X", "store_cv_results", "alpha_per_target")


class ConvergenceWarning(exceptions.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """What the estimators give, so that a filter on either library's warning catches it."""


@dataclass(repr=False, eq=False, kw_only=True)
class Linear(BaseEstimator):
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    # A frame's column names of any type: `feature_names_in_` holds only text.
    _column_names = cast(Array | None, None)
    # The `Encoding` of genotypes, as plain arrays so that a pickle names no private class.
    _fills = _alleles = cast(Array | None, None)

    def _links(self, X: Any) -> Array:
        """The linear predictors, with one column an output."""
        check_is_fitted(self, "coef_")
        X, fitted = self._checked(X, reset=False), vars(self)
        coefs = Coefs.of_model(fitted["coef_"])
        encoding = Encoding(None, self._fills, self._alleles)
        return multiply(X, coefs, self._column_names, encoding)[:, 0] + fitted["intercept_"]

    def _fit_models(self, X: Any, y: Array, lam: float, options: Any) -> list[Fit]:
        """With `warm_start`, they start from the last fit's models if those have their shape."""
        starts = getattr(self, "_models", []) if options["warm_start"] else []
        count = y[:1].size if options["each"] else 1
        same_shape = len(starts) == count and starts[0].coef.shape[-1] == X.shape[1]
        self._models = models = fit_all(X, y, lam, starts if same_shape else None, options)
        self._keep_columns(models[0].feature_names, models[0]._encoding)
        return models

    def _keep_columns(self, names: Array | None, encoding: Encoding) -> None:
        self._column_names, self._fills, self._alleles = names, encoding.fills, encoding.alleles

    def _checked(self, X: Any, reset: bool) -> Any:
        """Record or compare X's columns. Frames and real matrices stay as they are stored."""
        as_stored = is_frame(X) or isinstance(X, Genotypes | Stack) or _is_real_matrix(X)
        if reset and as_stored and isinstance(X, np.ndarray):
            # scikit-learn's search for column names would be a large part of a small fit.
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X
        lenient = {"accept_sparse": True, "ensure_all_finite": False}
        return validate_data(self, X, reset=reset, skip_check_array=as_stored, **lenient)

    def _prepare(self, X: Any, y: Any, weights: Any, groups: Any = None) -> tuple[Any, Array, Any]:
        """X, y as an array, and the parameters as options."""
        require_same_rows(X=X, y=y, sample_weight=weights, groups=groups)
        X = self._checked(X, reset=True)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        return X, self._targets(y), self._options() | {"sample_weight": weights, "groups": groups}

    def _targets(self, y: Any) -> Array:
        y = real_values("y", y)
        several = y.ndim == 2 and isinstance(self, MultiOutputMixin)
        return y if y.ndim == 1 or several else column_or_1d(y, warn=True)

    def _options(self) -> Any:
        flags = {name: flag(name, getattr(self, name)) for name in _FLAGS if name in vars(self)}
        tol = number("tol", getattr(self, "tol", DEFAULTS["tol"]), 0.0)
        sweeps, jobs = getattr(self, "max_iter", None), getattr(self, "n_jobs", None)
        verbose = getattr(self, "verbose", False)
        is_level = isinstance(verbose, numbers.Integral)
        shared = {each.name: getattr(self, each.name) for each in fields(Linear)}
        own = {
            "l1_ratio": getattr(self, "l1_ratio", 0.0),
            "tol": tol or 1e-12,  # scikit-learn allows 0
            "max_iter": DEFAULTS["max_iter"] if sweeps is None else sweeps,
            "n_threads": None if jobs is None or integer("n_jobs", jobs, -np.inf) < 1 else jobs,
            "progress": bool(verbose) if is_level else flag("verbose", verbose),
            "each": isinstance(self, MultiOutputMixin),
            "categories": False,  # scikit-learn's have one coefficient for each column
            "dof": False,  # no estimator reports it
            "warning": ConvergenceWarning,
        }
        return DEFAULTS | flags | shared | own

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class LinearModel(RegressorMixin, Linear):
    def predict(self, X: Any) -> Array:
        predictions = self._links(X)
        return predictions if self.coef_.ndim == 2 else predictions[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R^2 of the predictions for X."""
        require_same_rows(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, real_values("y", y), sample_weight)

    def _adopt(self, problem: Problem, solved: Solved, y: Array) -> None:
        """Set the attributes from solutions of one model each, which cover the outputs."""
        models = [coefs_and_intercepts(problem, *pair) for pair in solved]
        coefs = np.vstack([some.toarray().reshape(-1, problem.width) for some, _ in models])
        intercepts = np.hstack([values[0] for _, values in models])
        self._set_model(coefs, intercepts, y)
        self._keep_columns(problem.names, problem.encoding)

    def _set_model(self, coefs: Array, intercepts: Array, y: Array) -> None:
        self.coef_ = coefs if len(coefs) > 1 else coefs[0]
        self.intercept_: Any = intercepts if y.ndim == 2 else intercepts[0]
        if not self.fit_intercept:
            self.intercept_ = 0.0


def _is_real_matrix(X: Any) -> bool:
    dtype, shape = getattr(X, "dtype", None), getattr(X, "shape", ())
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and len(shape) == 2 and all(shape)


class Tuned(BaseEstimator):
    """The splitter of a CV estimator, the routing of `groups` to it, and its `rule`."""

    cv: Any
    rule: str
    # Unless the user asks otherwise, `groups` is routed here only if the splitter wants it.
    __metadata_request__fit: ClassVar = {"groups": False}

    def _splitter(self, groups: Any, classes: Array | None = None) -> Any:
        splitter = check_cv(self.cv, classes, classifier=classes is not None)
        if groups is None or not (self.cv is None or isinstance(self.cv, numbers.Integral)):
            return splitter
        return (GroupKFold if classes is None else StratifiedGroupKFold)(splitter.n_splits)

    def _choose(self, errors: Array) -> tuple[int, int]:
        """The l1_ratio and the lam that `rule` picks from errors by l1_ratio, fold and lam."""
        means = errors.mean(axis=1)
        best, winner = divmod(int(means.T.argmin()), len(means))
        return winner, self._by_rule(means[winner], standard_error(errors[winner])[best], best)

    def _by_rule(self, errors: Array, spread: float, best: int) -> int:
        return int((errors <= errors[best] + spread).argmax()) if self._wants_1se() else best

    def _wants_1se(self) -> bool:
        if self.rule not in ("min", "1se"):
            raise ValueError(f"rule must be 'min' or '1se', not {self.rule!r}.")
        return self.rule == "1se"

    def get_metadata_routing(self) -> MetadataRouter:
        router = MetadataRouter(owner=self).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="split")
        return router.add(splitter=self.cv, method_mapping=mapping)


def models_at(problem: Problem, chosen: list[tuple[Search, int]], trial: int = 0) -> Solved:
    """Each search's model on all the data, at the lam with this index."""
    located = [search.locate(index, trial) for search, index in chosen]
    models = [result.model(place) for result, place in located]
    of_folds = [c for search, _ in chosen for each in search.trials for c in each.certificates]
    warn_unless_converged(problem, models + of_folds)
    return [(result.trial.task, model) for (result, _), model in zip(located, models, strict=True)]
