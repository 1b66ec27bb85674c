"""One Newton step of a likelihood: the least-squares problem that its expansion poses."""

from typing import Any, NamedTuple

import numpy as np

from ..._kernels.gap import Batch, rounding_level
from ..._runtime import Array
from .choice import InnerSolvers
from .expansions import Expansion
from .subproblem import Subproblem, copy_records

# Centring leaves a column at least this share of its square: the rest is rounding.
LEAST_SQUARE = 1e-14


class NewtonStep(NamedTuple):
    coefs: Array  # of the working set
    dual: Array  # a dual point of the likelihood
    noise: float  # the rounding of its product with a unit column
    gap: float  # the least-squares problem's, absolute


class Quadratic:
    def __init__(self, expansion: Expansion) -> None:
        block, residual, along, self._to_dual = expansion.reweighted()
        self._expansion, self._along = expansion, along
        records, n = copy_records(expansion.records), len(residual)
        records["coef"] = self._start = expansion.sub.columns["coef"][expansion.included]
        vectors = np.empty(n), np.empty(len(records))
        self._sub = sub = Subproblem(
            block, records, residual.copy(), *vectors, expansion.centered, np.empty((0, 0))
        )
        squares = np.add.reduceat(block.values**2, records["start"]) if len(records) else 0.0
        self._means, self._mean_residual = np.zeros(len(records)), 0.0
        if expansion.centered:
            self._center()
        self._gain = np.sqrt(np.max(squares / records["norm"] ** 2, initial=along**2))
        least = LEAST_SQUARE * np.maximum(squares, LEAST_SQUARE * (along * records["norm"]) ** 2)
        records["norm"] = np.sqrt(np.maximum(squares - self._means**2, least))
        self._rss = sub.y @ sub.y
        sub.subtract(-self._start, sub.y)

    def _center(self) -> None:
        sub, root = self._sub, self._sub.block.root
        sub.correlate(root)
        self._means, self._mean_residual = sub.gradient.copy(), float(root @ sub.y)
        sub.y -= self._mean_residual * root
        if sub.sparse:
            sub.columns["offset"] = self._means
        else:
            sub.block.values.reshape(-1, len(root))[:] -= np.outer(self._means, root)

    def minimise(self, inner: InnerSolvers, step: Any, allowed: float) -> NewtonStep:
        """To an absolute gap of `allowed`. The sweeps are added to `step`."""
        sub, expansion, c = self._sub, self._expansion, self._sub.columns
        objective = self._rss / 2 + step["lam"] * sub.penalty()
        steps, ids = np.array([step]), c["id"].copy()
        steps["tol"] = min(allowed / (objective or 1.0), step["tol"])
        batch = Batch(
            steps, np.empty((1, len(sub.y))), np.empty_like(ids), np.empty(len(ids)), 0, 0
        )
        inner.forget_columns()
        inner.solve(sub, batch)
        step["sweeps"], count, dual = steps["sweeps"][0], steps["end"][0], batch.duals[0]

        by_id, coefs = np.zeros(expansion.unknowns), expansion.sub.columns["coef"].copy()
        by_id[batch.ids[:count]] = batch.coefs[:count]
        new = coefs[expansion.included] = by_id[ids]
        if expansion.centered:
            shift = self._mean_residual - self._means @ (new - self._start)
            coefs[~expansion.included] += shift / self._along
            dual -= (sub.block.root @ dual) * sub.block.root
        noise = 4 * rounding_level(len(dual)) * self._gain * float(np.linalg.norm(dual))
        return NewtonStep(coefs, self._to_dual(dual), noise, steps["gap"][0] * objective)
