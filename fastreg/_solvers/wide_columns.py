"""What the n x n and the iterative forms of ridge share."""

from typing import Any

import numpy as np

from .._lazy import lazy
from .._memory import require_memory
from .._problem import Problem, Rows
from .._types import Array
from .centered import CenteredSparse, centered
from .skeleton import skeleton
from .spectrum import FreeColumns
from .target import Columns


class WideColumns:
    """The centred columns on the rows with weight, with the unpenalised ones set apart."""

    def __init__(self, problem: Problem, rows: Rows, stats: Columns) -> None:
        self._problem, self._rows, self._stats = problem, rows, stats
        self.origin, self.offset, self.penalty = stats.origin, stats.offset, stats.penalty
        self._live = rows.root.nonzero()[0]
        self._root, l2 = rows.root[self._live], stats.penalty.l2
        self._unpenalised = (l2 == 0).nonzero()[0]
        self._inverse_l2 = 1 / np.where(l2 > 0, l2, np.inf)
        intercept = self._root[:, None][:, : problem.centered]
        self._free = FreeColumns(np.hstack([self._explicit(self._unpenalised), intercept]))
        self.unpenalised_rank = self._free.basis.shape[1] - problem.centered

    def _explicit(self, columns: Array) -> Array:
        n, stats = len(self._rows.root), self._stats
        require_memory(4 * n * len(columns), f"Factoring {len(columns):,} columns", "Use fewer.")
        values = self._problem.design.take(columns).T if columns.size else np.zeros((n, 0))
        return centered(
            values[self._live], stats.origin[columns], stats.offset[columns], self._root
        )

    def _target(self, y: Array) -> Array:
        return self._root * self._problem.center(y, self._rows)[1][self._live]

    @lazy
    def _stored(self) -> Any:
        """Sparse columns, one a row. Their offsets lie along the intercept, so they are ignored."""
        stats, columns = self._stats, np.arange(len(self.origin))
        gathered = CenteredSparse.gather(
            self._problem, self._rows, columns, stats.origin, stats.offset
        )
        return gathered.stored[:, self._live]

    def _lift(self, duals: Array, inverse_l2: Array) -> Array:
        """The coefficients Z'a / l2 of each row a, which must be orthogonal to the intercept."""
        duals, mixtures = skeleton(duals)
        if self._problem.design.sparse:
            coefs = (self._stored @ duals.T).T
        else:
            vectors = np.zeros((len(duals), len(self._rows.root)))
            vectors[:, self._live] = duals * self._root
            coefs = self._problem.design.products(vectors, slice(None), self._stats.mean)
        coefs *= inverse_l2
        return mixtures @ coefs

    def _fit_unpenalised(self, coefs: Array, leftovers: Array) -> None:
        coefs[:, self._unpenalised] = self._free.fit(leftovers.T)[: len(self._unpenalised)].T
