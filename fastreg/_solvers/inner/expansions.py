"""A likelihood's second-order expansion on the working set, as columns and a residual.

With the Hessian B'B, the columns are B Z, and B' times their residual is the likelihood's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._designs import tiles
from ..._kernels import cox
from ..._kernels.block import Block
from ..._kernels.cox import CoxPoint
from ..._kernels.jit import exposed
from ..._kernels.likelihood import LossPoint
from ..._kernels.losses import Point
from ..._model.partial_likelihood import contrasts, merge_curvatures
from ..._runtime import Array, require_memory
from ..standard_form import StandardForm
from .subproblem import Subproblem, copy_records

move_dual = exposed(cox.move_dual)

# A mean under this share of its y is raised to it, so that no row's residual dwarfs all others.
LEAST_MEAN = 1e-10


class Reweighted(NamedTuple):
    block: Block  # its root is the direction of a constant column
    residual: Array
    along: float  # the norm of that column, or a stand-in
    to_dual: Callable[[Array], Array]  # B', for a least-squares dual point


class RowExpansion:
    """With one output, a row's B is the root of its curvature, and centring removes the intercept.

    With K classes it is diag(sqrt(p)) (I - 1 p'), and the row becomes K rows.
    """

    def __init__(self, form: StandardForm, sub: Subproblem, point: LossPoint) -> None:
        self.sub, self._point, self._outputs = sub, point, form.outputs
        self.unknowns, self.centered = len(form.gradient), form.centered and form.outputs == 1
        self.included = (sub.columns["id"] < form.n_coefs) | (not self.centered)
        stored, n = sub.stored_columns(self.included.nonzero()[0])[0], len(form.root)
        lengths, owners = (sub.columns[name][self.included] for name in ("length", "output"))
        self.records = _laid_out(sub, self.included, form.outputs * lengths, len(form.residual))
        self._values, self._rows, self._owners = stored, sub.block.rows, owners
        if sub.sparse:
            self._values, self._owners = stored.data, n * owners.repeat(lengths) + stored.indices
            rows = form.outputs * stored.indices[:, None] + np.arange(form.outputs)
            self._rows = rows.astype(np.uint32).ravel()

    def reweighted(self) -> Reweighted:
        roots, residual = _hessian_roots(self._point, self._outputs)
        by_entry = roots.reshape(-1, self._outputs) if self.sub.sparse else roots
        values = by_entry.take(self._owners, axis=0)
        values *= self._values[..., None]
        constant = (self._point.root[:, None] * roots[0]).ravel()
        along = float(np.linalg.norm(constant))

        def to_dual(dual: Array) -> Array:
            return np.einsum("kim,im->ki", roots, dual.reshape(-1, self._outputs)).ravel()

        block = Block(values.ravel(), self._rows, constant / along)
        return Reweighted(block, residual, along, to_dual)


def _hessian_roots(point: LossPoint, outputs: int) -> tuple[Array, Array]:
    """B as an array (output, row, K), and the residual."""
    mean = np.maximum(point.mean, LEAST_MEAN * point.y)
    if outputs == 1:
        roots = np.sqrt(mean * np.maximum(point.complement, LEAST_MEAN * (1 - point.y)))
        return roots[None, :, None], point.residual / roots
    mean, classes = mean.reshape(outputs, -1), np.arange(outputs)
    mean /= mean.sum(axis=0)
    differences, roots = np.repeat(-mean[..., None], outputs, axis=2), np.sqrt(mean.T)
    differences[classes, :, classes] = (1 - np.eye(outputs)) @ mean  # 1 - mean would lose digits
    return differences * roots, (point.residual.reshape(outputs, -1).T / roots).ravel()


class CoxExpansion:
    """B has a row for each merge of the risk tree, and makes sparse columns dense."""

    centered = False

    def __init__(self, form: StandardForm, sub: Subproblem, point: CoxPoint) -> None:
        self.sub, self._point, self.unknowns = sub, point, len(form.gradient)
        self.included, merges = np.ones(len(sub.columns), bool), len(point.shares)
        self.records = _laid_out(sub, self.included, np.full(len(sub.columns), merges), merges)

    def reweighted(self) -> Reweighted:
        point, sub = self._point, self.sub
        shares, saturated = point.shares, point.tree.saturated
        # The transfers that would turn the present flow into the saturated one.
        wanted = saturated[:, 0] * shares[:, 1] - saturated[:, 1] * shares[:, 0]
        roots = np.sqrt(np.maximum(merge_curvatures(point), LEAST_MEAN * np.abs(wanted) + 1e-300))
        values = np.empty((len(sub.columns), len(roots)))
        for some in tiles(len(values), len(point.flows)):
            columns = sub.dense_columns(np.arange(some.start, some.stop)) * point.inverse_root
            values[some] = contrasts(point, roots, columns.T).T

        def to_dual(dual: Array) -> Array:
            out = np.empty(len(point.y))
            move_dual(point, shares, wanted - roots * dual, np.empty(len(point.flows)), out)
            return out

        block = Block(values.ravel(), sub.block.rows[:0], np.full(len(roots), len(roots) ** -0.5))
        return Reweighted(block, wanted / roots, float(np.linalg.norm(roots)), to_dual)


Expansion = RowExpansion | CoxExpansion


def expansion_of(form: StandardForm, sub: Subproblem, point: Point) -> Expansion:
    if isinstance(point, CoxPoint):
        return CoxExpansion(form, sub, point)
    return RowExpansion(form, sub, point)


def _laid_out(sub: Subproblem, included: Array, lengths: Array, rows: int) -> Array:
    """The records of these columns, in a block of one output where they have these lengths."""
    require_memory(4 * (int(lengths.sum()) + rows), f"Reweighting {len(lengths):,} coefficients")
    records = copy_records(sub.columns, included)
    records["length"], records["start"] = lengths, np.cumsum(lengths) - lengths
    records["output"], records["place"], records["offset"] = 0, -1, 0.0
    return records
