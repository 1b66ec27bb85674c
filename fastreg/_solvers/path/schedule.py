"""The steps that a path takes: those asked for, and continuation steps between distant ones."""

import math

import numpy as np

from ..._kernels.gap import STEP
from ..._model import Problem
from ..._runtime import Array

# A distant lam is reached through continuation steps no longer than this ratio.
LONGEST_STEP = 0.78
# They serve only as warm starts, so a rough solution will do.
ROUGH_TOL, ROUGH_SWEEPS = 1e-2, 150


def make_schedule(problem: Problem, first: float, lams: Array, from_first: bool = False) -> Array:
    """A STEP record for each step on the way from `first` through `lams`.

    With `from_first`, the way begins with a continuation step at `first` itself.
    """
    distant = lams[0] < LONGEST_STEP * first or np.count_nonzero(
        lams[1:] < LONGEST_STEP * lams[:-1]
    )
    if not (from_first or distant):
        return _steps(lams, True, problem.tol, problem.max_iter)
    above = np.minimum(np.append(first, lams[:-1]), first)
    way, ends = [first] if from_first else [], []
    for upper, lam in zip(above.tolist(), lams.tolist(), strict=True):
        # Sixteen decades down, the penalty is rounding and no step is too long.
        fall = max(lam / upper, 1e-16) if lam < upper else 1.0
        count = max(math.ceil(math.log(fall) / math.log(LONGEST_STEP)), 1)
        way += [upper * fall ** (k / count) for k in range(1, count)] + [lam]
        ends.append(len(way) - 1)
    steps = _steps(way, False, ROUGH_TOL, min(problem.max_iter, ROUGH_SWEEPS))
    for name, value in (("asked", True), ("tol", problem.tol), ("max_sweeps", problem.max_iter)):
        steps[name][ends] = value
    return steps


def _steps(lams: Array | list[float], asked: bool, tol: float, max_sweeps: int) -> Array:
    steps = np.zeros(len(lams), STEP)
    steps["lam"], steps["asked"], steps["tol"], steps["max_sweeps"] = lams, asked, tol, max_sweeps
    return steps
