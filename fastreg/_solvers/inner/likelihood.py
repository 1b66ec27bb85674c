"""Which inner solver takes a batch of a likelihood."""

import numpy as np

from ..._kernels.active_set import EXACT_SUPPORT
from ..._kernels.cox import CoxPoint
from ..._kernels.gap import Batch
from ..._model import Problem
from ..standard_form import StandardForm
from .choice import LARGEST_FACTOR, InnerSolvers
from .covariance import CovarianceSolver
from .exposure import Exposure
from .loss_point import deviance_at, make_loss_point
from .reweighting import ReweightingSolver
from .separation import require_finite_optimum
from .subproblem import Subproblem

# With an L2 term, past this multiple of the rows the dual's matrix is cheaper to renew.
LARGEST_BESIDE_ROWS = 2
# Past this support of sparse columns, descent on a reweighted copy is faster than a factor.
SPARSE_SUPPORT = 750


class LikelihoodSolvers:
    """The covariance solver on a frozen Hessian, and for what that gives up, reweighting."""

    _doubts_start = _has_optimum = False

    def __init__(self, problem: Problem, form: StandardForm, noise: float) -> None:
        n, has_l2 = len(form.root), form.task.penalty.l1_ratio < 1
        cells = n * max(form.outputs - 1, 1)  # the rows of a reweighted copy
        self._problem, self._form, self._point = problem, form, make_loss_point(form)
        limit, sparse = LARGEST_FACTOR, problem.design.sparse
        # Whether a reweighted copy of the working set is about as large as the working set.
        self._copies_cheaply = form.outputs == 1 or sparse
        if isinstance(self._point, CoxPoint):
            self._copies_cheaply, cells, sparse = not sparse, len(self._point.shares), False
        if sparse and n > EXACT_SUPPORT:
            limit = SPARSE_SUPPORT
        elif has_l2:
            limit = min(max(LARGEST_BESIDE_ROWS * cells, EXACT_SUPPORT), LARGEST_FACTOR)
        self._covariance: CovarianceSolver | None = CovarianceSolver(n, limit, has_l2, self._point)
        self._least_squares = InnerSolvers(cells, has_l2, sparse, noise)
        self._reweighting = ReweightingSolver(form, self._point, self._least_squares)
        self._exposure = Exposure(noise, form.task.loss.curvature(form.task.rows))

    def solve(self, sub: Subproblem, batch: Batch) -> int:
        """Solve the batch's first `sub.done` steps. Returns how many records to keep."""
        self.drop_bad_start(sub)
        if self._covariance:
            finished = self._covariance.solve(sub, batch, if_slow=self._check_optimum)
            if not finished:  # its slopes can mislead it once the curvature has vanished
                self._restart_if_astray(sub)
            self._check_optimum(sub)
            steps = batch.steps[: sub.done]
            spoilt = (
                self._exposure.first_spoilt_step(sub, steps, sub.rounding) if sub.done else None
            )
            if finished and spoilt is None:
                self._has_optimum = True
                return self._covariance.keep(sub)
            self._covariance, sub.done = None, sub.done if spoilt is None else spoilt
        self._reweighting.solve(sub, batch)
        self._check_optimum(sub)
        return sub.put_first(sub.columns["coef"] != 0)

    def start_with_descent(self, well_conditioned: bool) -> None:
        if self._copies_cheaply:
            self._covariance = None
        self._least_squares.start_with_descent(well_conditioned)

    def start_warm(self, terms: float) -> bool:
        """Whether a warm start may be used. Here only its deviance can tell, at the next batch."""
        self._doubts_start = True
        return True

    def drop_bad_start(self, sub: Subproblem) -> None:
        """One from other data may fit far worse than no model, or overflow."""
        if self._doubts_start:
            self._doubts_start = False
            self._restart_if_astray(sub)

    def _restart_if_astray(self, sub: Subproblem) -> None:
        """Go back to the model without columns, if that fits far better."""
        start = np.append(np.zeros(self._form.n_coefs), self._form.intercept)[sub.columns["id"]]
        limit = 2 * deviance_at(self._point, sub, start)
        if not deviance_at(self._point, sub, sub.columns["coef"].copy()) <= limit:
            sub.columns["coef"] = start
            deviance_at(self._point, sub, start)

    def _check_optimum(self, sub: Subproblem) -> None:
        """Only the unpenalised columns can lack one, and they are solved first, on their own."""
        if not (self._has_optimum or sub.columns["l1"].any() or sub.columns["l2"].any()):
            require_finite_optimum(self._problem, self._form, sub, self._point)
