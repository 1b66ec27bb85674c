"""The models that a path has accepted so far."""

from typing import Any

import numpy as np
import scipy.sparse

from .._kernels.gap import STEP, Batch
from .._problem import Problem, Solution
from .._runtime import checkpoint
from .._types import Array
from .target import Target


def model_at(batch: Batch, index: int) -> tuple[Array, Array]:
    """The columns that one of the batch's steps uses, and their coefficients."""
    part = slice(batch.steps[index]["begin"], batch.steps[index]["end"])
    return batch.ids[part].copy(), batch.coefs[part].copy()


class Ledger:
    def __init__(self, problem: Problem, target: Target) -> None:
        self._problem, self._target = problem, target
        self._parts = [(np.zeros(0, STEP), np.zeros(0, np.int64), np.zeros(0))]
        self.closed = False  # a model has passed `max_nonzero`

    def add(self, batch: Batch, count: int) -> None:
        """Store those of the first `count` steps that were asked for and obey `max_nonzero`."""
        steps, limit = batch.steps[:count], self._target.task.max_nonzero
        asked = steps["asked"].copy()
        if not np.count_nonzero(asked):
            return
        sizes = steps["end"] - steps["begin"]
        ids, coefs = batch.ids[: steps[-1]["end"]], batch.coefs[: steps[-1]["end"]]
        if limit is not None:
            step_of = np.repeat(np.arange(count), sizes)
            counted = np.bincount(step_of[ids < self._problem.width], minlength=count)
            if (over := asked & (counted > limit)).any():
                asked[over.argmax() :], self.closed = False, True
        if np.count_nonzero(asked) == count:
            self._parts.append((steps, ids.copy(), coefs.copy()))
        else:
            entries = np.repeat(asked, sizes)
            self._parts.append((steps[asked], ids[entries], coefs[entries]))
        checkpoint(len(self._parts[-1][0]))

    def solution(self) -> Solution:
        stats = self._target.columns
        # Joined as bytes: NumPy is slow to reconcile record types.
        steps = np.frombuffer(b"".join(part[0].tobytes() for part in self._parts), STEP)
        ids, coefs = (np.concatenate([part[k] for part in self._parts]) for k in (1, 2))
        shape = len(steps), len(stats.mean)
        if self._target.task.single:
            matrix: Any = np.zeros(shape)
            matrix.ravel()[ids] = coefs
        else:
            indptr = np.zeros(len(steps) + 1, np.int64)
            (steps["end"] - steps["begin"]).cumsum(out=indptr[1:])
            matrix = scipy.sparse.csr_array((coefs, ids, indptr), shape)
        lams, gaps, sweeps, rss = (steps[name].copy() for name in ("lam", "gap", "sweeps", "rss"))
        return Solution(
            lams, matrix, gaps, sweeps, rss, stats.origin, stats.offset, stats.penalty.deviation
        )
