"""`PoissonRegressor`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._fitting import r_squared
from .._input import DEFAULTS, number, read_outcomes, require_same_rows, row_weights, running_with
from .._model import Poisson
from .._runtime import Array, running
from ._base import LinearModel


@dataclass(repr=False, eq=False, kw_only=True)
class PoissonRegressor(LinearModel):
    """Minimises half the mean deviance + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)."""

    alpha: float = 1.0
    l1_ratio: float = 0.0
    solver: str = "auto"
    max_iter: int = DEFAULTS["max_iter"]
    tol: float = DEFAULTS["tol"]
    warm_start: bool = False
    verbose: Any = 0

    @running()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, options = self._prepare(X, y, sample_weight)
        lam, options["family"] = number("alpha", self.alpha, 0.0), "poisson"
        with running_with(options):
            (model,) = self._fit_models(X, y, lam, options)
        self._set_model(np.array([model.coef]), np.array([model.intercept]), y)
        self.n_iter_ = max(model.n_iter, 1)
        self.solver_ = "newton-cd" if self.solver == "auto" else self.solver
        return self

    def predict(self, X: Any) -> Array:
        return np.exp(super().predict(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the deviance that the predictions for X explain."""
        require_same_rows(X=X, y=y, sample_weight=sample_weight)
        links, family = self._links(X), Poisson()
        weights = row_weights(sample_weight, len(links))
        Y = read_outcomes(y, family, weights).values.T
        null = np.log(np.maximum(np.average(Y, 0, weights), 1e-300))
        fitted, total = (weights @ family.deviances(Y, each)[:, 0] for each in (links, null))
        return float(r_squared(fitted, total * (np.ptp(Y[weights > 0]) > 0)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
