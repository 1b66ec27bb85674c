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

    K classes are merged two parts at a time, and the row becomes one row for each merge: the
    contrast of its parts. A class takes part in about log K merges, so sparse columns stay sparse.
    """

    def __init__(self, form: StandardForm, sub: Subproblem, point: LossPoint) -> None:
        self.sub, self._point, n = sub, point, len(form.root)
        self.unknowns, self.centered = len(form.gradient), form.centered and form.outputs == 1
        self.included = (sub.columns["id"] < form.n_coefs) | (not self.centered)
        self._signs = _merge_signs(form.outputs) if form.outputs > 1 else np.ones((1, 1))
        # For one row of X, B has an *entry* wherever an output takes part in a merge.
        self._output_of, self._merge_of = self._signs.T.nonzero()
        # A column is laid out in pieces: a scaled copy for each entry of its output.
        outputs, cells = sub.columns["output"][self.included], len(self._signs) * n
        self._columns, self._entries = (outputs[:, None] == self._output_of).nonzero()
        pieces = np.bincount(self._columns, minlength=len(outputs))
        lengths = pieces * sub.columns["length"][self.included]
        lengths = lengths if sub.sparse else np.full_like(lengths, cells)
        self.records = _laid_out(sub, self.included, lengths, cells)
        self._stored, _ = sub.stored_columns(self.included.nonzero()[0][self._columns])
        self._rows = sub.block.rows
        if sub.sparse:
            entries = self._entries.repeat(np.diff(self._stored.indptr))
            self._places = n * entries + self._stored.indices
            self._rows = (n * self._merge_of[entries] + self._stored.indices).astype(np.uint32)

    def reweighted(self) -> Reweighted:
        (roots, residual), n = self._hessian_roots(), len(self._point.root)
        if self.sub.sparse:
            values = roots.take(self._places)
            values *= self._stored.data
        elif len(roots) == 1:
            values = self._stored * roots
        else:
            values = np.zeros((len(self.records), len(self._signs), n))
            pieces = self._stored * roots[self._entries]
            values[self._columns, self._merge_of[self._entries]] = pieces
        constant = np.resize(self._point.root * roots[0], len(residual))
        along = float(np.linalg.norm(constant))

        def to_dual(dual: Array) -> Array:
            owners = np.eye(self._signs.shape[1])[self._output_of]
            return owners.T.dot(roots * dual.reshape(-1, n)[self._merge_of]).ravel()

        block = Block(values.ravel(), self._rows, constant / along)
        return Reweighted(block, residual, along, to_dual)

    def _hessian_roots(self) -> tuple[Array, Array]:
        """Each of B's entries for all rows, and the residual.

        Parts with the means a and b are contrasted with the weight sqrt(a b / (a + b)), which each
        part shares among its classes by their means. Nothing is subtracted, so no digits are lost.
        """
        point, n = self._point, len(self._point.root)
        mean = np.maximum(point.mean, LEAST_MEAN * point.y)
        if len(mean) == n:
            roots = np.sqrt(mean * np.maximum(point.complement, LEAST_MEAN * (1 - point.y)))
            return roots[None], point.residual / roots
        mean, parts = mean.reshape(-1, n), 1.0 * np.array([self._signs > 0, self._signs < 0])
        masses, excess = parts @ mean, parts @ point.residual.reshape(-1, n)
        norms = np.sqrt(masses[0] * masses[1] / (masses[0] + masses[1]))
        masses[1] *= -1
        own = masses[1 * (self._signs[self._merge_of, self._output_of] < 0), self._merge_of]
        roots = norms[self._merge_of] * (mean[self._output_of] / own)
        return roots, (norms * (excess / masses).sum(axis=0)).ravel()


def _merge_signs(classes: int) -> Array:
    """A row for each merge, with 1 for the classes of one part and -1 for those of the other."""
    parts, sides = list(np.eye(classes)), []
    while len(parts) > 1:
        first, second, *parts = parts
        sides.append(first - second)
        parts.append(first + second)
    return np.array(sides)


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
