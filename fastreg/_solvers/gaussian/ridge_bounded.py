"""Ridge within bounds on a large wide X, which is read in place.

It is the Newton method of `_kernels.dual`, without an L1 term. No column can be screened here, so
that solver's working set would be a copy of X.
"""

import numpy as np
lazy from scipy import optimize

from ..._kernels.active_set import EXACT_SUPPORT
from ..._kernels.dual import EXACT_ROWS, MARGIN
from ..._model import Problem, SquaredError, Task
from ..._runtime import Array
from ..standard_form import Columns
from .ridge_wide import WideRidge
from .spectrum import Models

# The Newton steps allowed for one lam. Two or three are usual along a path, and ten from cold.
NEWTON_STEPS = 60
# The distance from the dual point to the residual, over its norm, that counts as exact.
PRECISION = 1e-10


class Stalled(Exception):
    """The n x n system keeps too few digits, so another method must take the task."""


class BoundedRidge(WideRidge):
    """Its K covers only the columns that are inside their bounds. Unpenalised ones have none."""

    def __init__(self, problem: Problem, task: Task, columns: Columns) -> None:
        super().__init__(problem, task.rows, columns, np.zeros(len(columns.l2), bool))
        assert task.penalty.bounds is not None
        self._bounds, self._inside = task.penalty.bounds, np.zeros(len(columns.l2), bool)

    def solve(self, loss: SquaredError, lams: Array, once: bool) -> Models:
        (y,), models = self._targets(loss), []
        # The start has the signs of Z'y. Later ones follow the line through the last two.
        dual = self._free.remove(y) / (self._squares.sum() / len(y) + lams[0])
        earlier = last = dual, self._pull(dual)
        for k, lam in enumerate(lams):
            ahead = np.log(lam / lams[k - 1]) / np.log(lams[k - 1] / lams[k - 2]) if k > 1 else 0.0
            dual, pull = (b + min(ahead, 1.0) * (b - a) for a, b in zip(earlier, last, strict=True))
            models.append(self._solve_one(y, lam, dual, pull))
            earlier, last = last, (dual, pull)
        return Models(*map(np.array, zip(*models, strict=True)))

    def _solve_one(self, y: Array, lam: float, dual: Array, pull: Array) -> Models:
        """Move `dual`, the residual over lam, and its `pull` to the optimum, in place."""
        for steps in range(min(NEWTON_STEPS, self._problem.max_iter)):
            coefs = np.clip(pull, *self._bounds)
            inside = (coefs == pull) & (self._inverse_l2 > 0)
            if steps:
                leftover = y - self._fitted(coefs[None])[0]
                residual = self._free.remove(leftover)
                error = residual - lam * dual
                if error @ error <= self._allowed(coefs) * (residual @ residual):
                    self._fit_unpenalised(coefs[None], leftover[None])
                    return Models(coefs, residual @ residual, error @ error / 2, steps)
            self._cover(inside)
            if not steps:  # nothing is certified yet, so K may stand in for its columns
                fitted = self._kernel @ dual + self._fitted(np.where(inside, 0.0, coefs)[None])[0]
                error = self._free.remove(y - fitted) - lam * dual
            if (inverse := self._inverse(np.array([[lam]]), by_cholesky=True)) is None:
                break
            direction = inverse(error[None])[0]
            change = self._pull(direction)
            share = self._line_search(pull, change, error @ direction, lam * direction @ direction)
            dual += share * direction
            pull += share * change
        raise Stalled

    def _allowed(self, coefs: Array) -> float:
        exact = len(self._live) <= EXACT_ROWS or np.count_nonzero(coefs) <= EXACT_SUPPORT
        return PRECISION**2 if exact else max(MARGIN * self._problem.tol, PRECISION**2)

    def _pull(self, dual: Array) -> Array:
        """Z'a / l2: the coefficients before they are clipped to their bounds."""
        return self._products(dual[None])[0] * self._inverse_l2

    def _cover(self, inside: Array) -> None:
        for sign, changed in ((1, inside & ~self._inside), (-1, self._inside & ~inside)):
            if changed.any():
                self._kernel += sign * self._kernel_of(changed)
        self._inside, self._norm = inside, np.abs(self._kernel).sum(axis=0).max()

    def _line_search(self, pull: Array, change: Array, fall: float, curvature: float) -> float:
        """The share of the step at which the dual's slope, which starts at -`fall`, is zero."""
        start = np.clip(pull, *self._bounds)
        products = change * np.where(self._inverse_l2 > 0, self.columns.l2, 0.0)

        def slope(share: float) -> float:
            moves = np.clip(pull + share * change, *self._bounds) - start
            return share * curvature + products @ moves - fall

        overshoots = slope(1.0) > 0.1 * fall > 0
        return optimize.brentq(slope, 0.0, 1.0, rtol=0.01) if overshoots else 1.0
