"""What the n x n and the iterative forms of ridge share."""

from functools import cached_property
from typing import Any

import numpy as np

from ..._model import Problem, Rows, SquaredError
from ..._runtime import Array, require_memory
from ..linalg import Span, centered
from ..standard_form import Columns


class WideColumns:
    """The centred columns on the rows with weight, with the unpenalised ones set apart."""

    def __init__(self, problem: Problem, rows: Rows, columns: Columns) -> None:
        self._problem, self._rows, self.columns = problem, rows, columns
        self._live = rows.root.nonzero()[0]
        self._root, l2 = rows.root[self._live], columns.l2
        self._unpenalised = (l2 == 0).nonzero()[0]
        self._inverse_l2 = 1 / np.where(l2 > 0, l2, np.inf)
        intercept = self._root[:, None][:, : problem.centered]
        self._free = Span(np.hstack([self._explicit(self._unpenalised), intercept]))

    def _explicit(self, chosen: Array) -> Array:
        n, (origin, offset, *_) = len(self._rows.root), self.columns
        require_memory(4 * n * len(chosen), f"Factoring {len(chosen):,} columns", "Use fewer.")
        values = self._problem.design.take(chosen).T if chosen.size else np.zeros((n, 0))
        return centered(values[self._live], origin[chosen], offset[chosen], self._root)

    def _targets(self, loss: SquaredError) -> Array:
        return self._root * loss.null_model(self._rows)[1][:, self._live]

    @cached_property
    def _squares(self) -> Array:
        """Each column's square over its L2 weight."""
        return self.columns.norms**2 * self._inverse_l2

    @cached_property
    def _stored(self) -> Any:
        """Sparse columns, one a row. Their offsets lie along the intercept, so they are ignored."""
        (origin, offset, *_), every = self.columns, np.arange(len(self._inverse_l2))
        gathered = self._problem.design.gather(every, every, origin, offset, self._rows.root)
        stored = gathered.matrix()[0]
        return stored if stored.shape[1] == len(self._live) else stored[:, self._live]

    def _fit_unpenalised(self, coefs: Array, leftovers: Array) -> None:
        coefs[:, self._unpenalised] = self._free.fit(leftovers.T)[: len(self._unpenalised)].T
