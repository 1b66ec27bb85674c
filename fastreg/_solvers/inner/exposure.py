"""How much of the objective rounding could hide from the duality gap.

The gap takes a gradient within rounding of its optimal value as optimal. That is harmless for a
column whose penalty is far above that rounding. The others are *exposed*. If they are also nearly
dependent, a gradient of rounding's size can stand for a large gain.
"""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from ..._kernels.gap import EPS
from ..._runtime import Array
from ..linalg import REFINEMENTS, Span, cholesky_solve, rank_tolerance
from .subproblem import Subproblem

# A column is exposed if rounding could hide this share of the objective behind it.
EXPOSED = 1e-7
# Unit columns whose Cholesky pivots are all above this are independent enough to hide nothing.
SAFE_PIVOT = 1e-5
# More exposed columns than this are not factored: the gap then covers the worst case.
LARGEST_CHECK = 6000
# Rounding may hide this share of the objective before a batch is solved again.
NEGLIGIBLE = 1e-10


class Exposure:
    """One path's exposed columns. Their singular value is kept until they change."""

    _ids, _weakest = np.zeros(0, np.int64), 1.0

    def __init__(self, noise: float, curvature: float = 1.0) -> None:
        """`noise` is the most that rounding adds to a gradient at y, over its L1 weight."""
        self._safe_lam, self._curvature = noise / EXPOSED, curvature

    def first_spoilt_step(self, sub: Subproblem, steps: Array, rounding: float) -> int | None:
        """Widen the gaps, and find a step where rounding is the limit."""
        if (hidden := self.widen_gaps(sub, steps, rounding)) is None:
            return None
        stalled = (steps["gap"] > steps["tol"]) & (steps["sweeps"] < steps["max_sweeps"])
        spoilt = steps["asked"] & (stalled | (hidden > NEGLIGIBLE))
        return int(spoilt.argmax()) if spoilt.any() else None

    def widen_gaps(self, sub: Subproblem, steps: Array, rounding: float) -> Array | float | None:
        """Add what rounding could hide, and return that; None if there is no need to look."""
        # A step that misses its tolerance ends the batch.
        lam, tol, gap, *_ = steps.item(-1)
        if lam > self._safe_lam and gap <= tol:
            return None
        hidden = self._hidden_gains(sub, steps, rounding)
        steps["gap"] = np.minimum(steps["gap"] + hidden, 1.0)
        return hidden

    def _hidden_gains(self, sub: Subproblem, steps: Array, rounding: float) -> Array | float:
        """For each step, the most that gradients with this rounding hide, over the objective."""
        c, lams = sub.columns, steps["lam"] / self._curvature
        noise, spans = rounding * c["norm"], np.sqrt(steps["deviance"] / self._curvature) / lams
        by_l1 = noise * spans.max() > EXPOSED * c["l1"]
        exposed = (by_l1 & (noise**2 > EXPOSED * lams.min() * c["l2"])).nonzero()[0]
        if len(exposed) < 2:
            return 0.0
        if not np.array_equal(ids := np.sort(c["id"][exposed]), self._ids):
            self._ids, self._weakest = ids, _least_singular_value(sub, exposed)
        with np.errstate(divide="ignore", invalid="ignore"):
            behind_l1 = np.outer(spans, noise[exposed] / c["l1"][exposed])
            behind_l2 = np.outer(1 / lams, noise[exposed] ** 2 / c["l2"][exposed])
        # A near dependence takes two columns, and the better penalised of them limits the gain.
        behind_penalty = 2 * np.sort(np.fmin(behind_l1, behind_l2))[:, -2]
        return np.minimum(behind_penalty, min(rounding / self._weakest, 1.0) ** 2)


def _least_singular_value(sub: Subproblem, which: Array) -> float:
    """About that of these columns at unit norm, leaving out exact dependence."""
    if min(len(which), len(sub.block.root)) > LARGEST_CHECK:
        return EPS
    stored, offsets = sub.stored_columns(which)
    inverse, root = 1 / sub.columns["norm"][which], sub.block.root
    stored, offsets = stored * inverse[:, None], offsets * inverse
    if len(which) > len(root):
        return float(Span(sub.dense_columns(which).T).strengths.min())
    gram = stored @ stored.T
    gram = (gram.toarray() if sub.sparse else gram) - np.outer(offsets, offsets)
    factor, pivots, rank, _ = lapack.dpstrf(gram, SAFE_PIVOT**2)
    kept, cut, triangle = pivots[:rank] - 1, pivots[rank:] - 1, factor[:rank, :rank]
    if not cut.size:
        return float(triangle.diagonal().min())
    # What the cut columns add to the kept ones is lost in the Gram matrix: take it from the rows.
    mixtures = np.zeros((len(which), len(cut)))
    mixtures[cut] = np.eye(len(cut))
    for _ in range(REFINEMENTS):
        added = stored.T @ mixtures - np.outer(root, offsets @ mixtures)
        products = (stored @ added - np.outer(offsets, root @ added))[kept]
        mixtures[kept] -= cholesky_solve(triangle, products.T).T
    values = scipy.linalg.svdvals(added / np.linalg.norm(mixtures, axis=0))
    real = values[values > rank_tolerance(added.shape)]
    return float(real.min(initial=triangle.diagonal().min()))
