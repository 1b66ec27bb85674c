"""What descent and the orthogonal solver share: a loop over lam, and its stopping test."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..._kernels import gap
from ..._kernels.gap import Batch
from ..._kernels.jit import exposed
from ..._runtime import Array
from ..linalg import Span
from .subproblem import Subproblem
from .subspace import penalty_slopes

duality_gap, record = exposed(gap.duality_gap), exposed(gap.record)


class StepwiseSolver(ABC):
    @abstractmethod
    def solve_step(self, sub: Subproblem, step: Any) -> bool:
        """Improve the coefficients until `measure_gap` is small enough, or the sweeps are used.

        `step` is a STEP record, which counts them. False asks for another method.
        """

    def begin(self, sub: Subproblem) -> None:
        self.columns = sub.columns
        sub.move_to(self.columns["coef"].copy())
        self._unpenalised = ((self.columns["l1"] == 0) & (self.columns["l2"] == 0)).nonzero()[0]
        # The columns whose optimality conditions the dual point is made to meet exactly.
        self._pinned = self._unpenalised
        self._free, self._span = self._pinned[:0], Span(np.zeros((len(sub.y), 0)))

    def solve(self, sub: Subproblem, batch: Batch) -> bool:
        self.begin(sub)
        while sub.done < len(batch.steps):
            if not self.solve_step(sub, batch.steps[sub.done]):
                return False
            if self._unpenalised.size:
                self._refit_unpenalised(sub)
            rss = sub.residual @ sub.residual
            onward = record(batch, sub.done, self.columns, self._dual, self._gap, rss)
            sub.done += 1
            if not onward:
                break
        return True

    def measure_gap(self, sub: Subproblem, lam: float, dual: Array) -> float:
        """The gap at `dual`, once that is projected onto the conditions of the free columns."""
        if self._pinned.size:
            span, free = self._free_columns(sub, self._pinned), self.columns[self._free]
            along = span.basis @ (penalty_slopes(free, free["coef"], lam) @ span.to_coefs)
            # The second pass removes the first's rounding.
            dual = span.remove(span.remove(dual)) + along
        sub.correlate(dual)
        return self.certify(sub, lam, dual)

    def certify(self, sub: Subproblem, lam: float, dual: Array) -> float:
        """The gap at `dual`, whose products with the working set are in `sub.gradient`."""
        apart = sub.residual - dual
        self._dual, rss = dual, sub.residual @ sub.residual
        self._gap = duality_gap(
            self.columns, sub.gradient, lam, rss, dual @ dual, apart @ apart,
            sub.rounding * np.sqrt(dual @ dual), sub.y @ sub.y / 2,
        )  # fmt: skip
        return self._gap

    def _free_columns(self, sub: Subproblem, among: Array) -> Span:
        """The span of those of these columns that are at neither a bound nor the L1 term's kink."""
        if not among.size:
            return self._span
        c = self.columns[among]
        smooth = (c["coef"] != 0) | (c["l1"] == 0)
        free = among[(c["lower"] < c["coef"]) & (c["coef"] < c["upper"]) & smooth]
        if not np.array_equal(free, self._free):
            self._free, self._span = free, Span(sub.dense_columns(free).T)
        return self._span

    def _refit_unpenalised(self, sub: Subproblem) -> None:
        """Fit them exactly, if their bounds allow. That only lowers the objective and the gap."""
        span, coefs = self._free_columns(sub, self._unpenalised), self.columns["coef"].copy()
        coefs[self._free] += span.fit(sub.residual)
        if ((self.columns["lower"] <= coefs) & (coefs <= self.columns["upper"])).all():
            sub.move_to(coefs)

    def keep(self, sub: Subproblem) -> int:
        return sub.put_first(sub.columns["coef"] != 0)
