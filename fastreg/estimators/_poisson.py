"""`PoissonRegressor`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.metrics import d2_tweedie_score

from .._fitting import fit_all
from .._input import DEFAULTS, number, real_values, require_same_rows, running_with
from .._runtime import Array, running
from ._base import LinearModel


@dataclass(repr=False, eq=False, kw_only=True)
class PoissonRegressor(LinearModel):
    """Minimises half the mean deviance + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)."""

    alpha: float = 1.0
    l1_ratio: float = 0.0
    solver: str = "lbfgs"
    max_iter: int = DEFAULTS["max_iter"]
    tol: float = DEFAULTS["tol"]
    warm_start: bool = False
    verbose: Any = 0

    @running()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, options = self._prepare(X, y, sample_weight)
        lam, options["family"] = number("alpha", self.alpha, 0.0), "poisson"
        with running_with(options):
            (model,) = self._models = fit_all(X, y, lam, self._starts(X, 1), options)
        self._set_model(np.array([model.coef]), np.array([model.intercept]), model.feature_names, y)
        self.n_iter_ = max(model.n_iter, 1)
        return self

    def predict(self, X: Any) -> Array:
        return np.exp(super().predict(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the deviance that the predictions for X explain."""
        require_same_rows(X=X, y=y, sample_weight=sample_weight)
        observed, predicted = real_values("y", y), self.predict(X)
        return d2_tweedie_score(observed, predicted, sample_weight=sample_weight, power=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
