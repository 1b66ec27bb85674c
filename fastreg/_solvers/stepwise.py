"""What the solvers for large supports share: a loop over lam in Python, and its stopping test."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.linalg

from .._kernels.gap import Batch, duality_gap, record
from .._types import Array
from .subproblem import Subproblem


class StepwiseSolver(ABC):
    @abstractmethod
    def solve_step(self, sub: Subproblem, lam: float, sweeps: int) -> tuple[bool, int]:
        """Improve the coefficients until `measure_gap` is small enough, or `sweeps` are used.

        Returns whether this method should go on, and the sweeps that it took.
        """

    def begin(self, sub: Subproblem) -> None:
        self.columns = sub.columns[:-1]
        self._unpenalised = ((self.columns["l1"] == 0) & (self.columns["l2"] == 0)).nonzero()[0]
        self._free: Array | None = None

    def solve(self, sub: Subproblem, batch: Batch) -> bool:
        self.begin(sub)
        while sub.done < len(batch.steps):
            step = batch.steps[sub.done]
            suited, sweeps = self.solve_step(sub, step["lam"], sub.max_sweeps - step["sweeps"])
            step["sweeps"] += sweeps
            if not suited:
                sub.correlate(sub.residual)
                return False
            nonzero = record(batch, sub.done, self.columns, self._dual, self._gap, self._rss)
            sub.done += 1
            if nonzero > sub.max_nonzero:
                break
        return True

    def measure_gap(self, sub: Subproblem, lam: float, dual: Array) -> float:
        """The gap at `dual`, once it is projected off the unpenalised columns inside their bounds."""
        if self._unpenalised.size:
            basis = self._free_basis(sub)
            for _ in range(2):  # the second pass removes the rounding of the first
                dual = dual - basis @ (dual @ basis)
        sub.correlate(dual)
        apart = sub.residual - dual
        self._dual, self._rss = dual, sub.residual @ sub.residual
        self._gap = duality_gap(
            self.columns, sub.gradient, lam, self._rss, dual @ dual, apart @ apart,
            sub.rounding, sub.empty_objective,
        )  # fmt: skip
        return self._gap

    def _free_basis(self, sub: Subproblem) -> Array:
        c = self.columns[self._unpenalised]
        free = self._unpenalised[(c["lower"] < c["coef"]) & (c["coef"] < c["upper"])]
        if self._free is None or not np.array_equal(free, self._free):
            unit = sub.dense_columns(free) / self.columns["norm"][free, None]
            self._free, self._basis = free, scipy.linalg.orth(unit.T)
        return self._basis

    def kept(self, sub: Subproblem) -> Array:
        return self.columns[self.columns["coef"] != 0]

    def restart(self) -> None:  # noqa: B027 (only some solvers carry anything over)
        pass
