"""A likelihood's second-order expansion on the working set, as a least-squares problem.

A row's Hessian is B'B. With one output, B is the root of the curvature. With K classes it is
diag(sqrt(p)) (I - 1 p'), and the row becomes K rows.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._kernels.block import Block
from ..._kernels.gap import Batch, rounding_level
from ..._kernels.likelihood import LossPoint
from ..._runtime import Array, require_memory
from ..standard_form import StandardForm
from .choice import InnerSolvers
from .subproblem import Subproblem, copy_records

# A mean under this share of its y is raised to it, so that no row's residual dwarfs all others.
LEAST_MEAN = 1e-10
# Centring leaves a column at least this share of its square: the rest is rounding.
LEAST_SQUARE = 1e-14


class NewtonStep(NamedTuple):
    coefs: Array  # of the working set
    dual: Array  # a dual point of the likelihood
    noise: float  # the rounding of its product with a unit column
    gap: float  # the least-squares problem's, absolute


class Expansion:
    """What the expansions on one working set share. A lone intercept is removed by centring."""

    def __init__(self, form: StandardForm, sub: Subproblem) -> None:
        self.sub, self.outputs, self.unknowns = sub, form.outputs, len(form.gradient)
        self.centered = form.centered and self.outputs == 1
        self.included = (sub.columns["id"] < form.n_coefs) | (not self.centered)
        self.records = copy_records(sub.columns, self.included)
        stored, n = sub.stored_columns(self.included.nonzero()[0])[0], len(form.root)
        lengths, owners = self.records["length"].copy(), self.records["output"].copy()
        self.records["length"] = self.outputs * lengths
        self.records["start"] = self.outputs * (np.cumsum(lengths) - lengths)
        self.records["output"], self.records["place"] = 0, -1
        copied = 4 * self.outputs * (int(lengths.sum()) + self.outputs * n)
        require_memory(copied, f"Reweighting {len(lengths):,} coefficients")
        self._values, self._rows, self._owners = stored, sub.block.rows, owners
        if sub.sparse:
            self._values, self._owners = stored.data, n * owners.repeat(lengths) + stored.indices
            rows = self.outputs * stored.indices[:, None] + np.arange(self.outputs)
            self._rows = rows.astype(np.uint32).ravel()

    def at(self, point: LossPoint) -> "Quadratic":
        roots, residual = _hessian_roots(point, self.outputs)
        by_entry = roots.reshape(-1, self.outputs) if self.sub.sparse else roots
        values = by_entry.take(self._owners, axis=0)
        values *= self._values[..., None]
        along = (point.root[:, None] * roots[0]).ravel()
        block = Block(values.ravel(), self._rows, along / np.linalg.norm(along))
        return Quadratic(self, block, roots, residual, float(np.linalg.norm(along)))


def _hessian_roots(point: LossPoint, outputs: int) -> tuple[Array, Array]:
    """B as an array (output, row, K), and the least-squares residual r with B'r = y - mean."""
    mean = np.maximum(point.mean, LEAST_MEAN * point.y)
    if outputs == 1:
        roots = np.sqrt(mean * np.maximum(point.complement, LEAST_MEAN * (1 - point.y)))
        return roots[None, :, None], point.residual / roots
    mean, classes = mean.reshape(outputs, -1), np.arange(outputs)
    mean /= mean.sum(axis=0)
    differences, roots = np.repeat(-mean[..., None], outputs, axis=2), np.sqrt(mean.T)
    differences[classes, :, classes] = (1 - np.eye(outputs)) @ mean  # 1 - mean would lose digits
    return differences * roots, (point.residual.reshape(outputs, -1).T / roots).ravel()


class Quadratic:
    """`along` is the norm of the intercept's column, whose direction is the block's root."""

    def __init__(
        self, expansion: Expansion, block: Block, roots: Array, residual: Array, along: float
    ) -> None:
        self._expansion, self._roots, self._along = expansion, roots, along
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
        records["norm"] = np.sqrt(np.maximum(squares - self._means**2, LEAST_SQUARE * squares))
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
        back = np.einsum("kim,im->ki", self._roots, dual.reshape(-1, expansion.outputs))
        return NewtonStep(coefs, back.ravel(), noise, steps["gap"][0] * objective)
