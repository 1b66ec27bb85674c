"""The data that all of a call's work shares, and one piece of that work: a task."""

from dataclasses import dataclass
from typing import Any

from .._designs import Design
from .._runtime import Array
from ..exceptions import ConvergenceWarning
from .grid import Grid
from .loss import Loss
from .penalty import Penalty
from .rows import Rows
from .solution import WarmStart


@dataclass(frozen=True)
class Problem:
    """Checked input. A penalised intercept is the design's last column, a column of ones."""

    design: Design
    weights: Array
    centered: bool  # the intercept is free
    ones: bool  # the intercept is penalised
    tol: float
    max_iter: int
    names: tuple[Any, ...] | None = None
    warning: type[Warning] = ConvergenceWarning  # for models that miss `tol`

    @property
    def width(self) -> int:
        """The number of the user's columns."""
        return self.design.shape[1] - self.ones


@dataclass(frozen=True, eq=False)
class Task:
    """One path: minimise the loss on these rows plus lam times the penalty, for each lam.

    A fold is a task on fewer rows. Responses and values of `l1_ratio` are tasks too.
    """

    loss: Loss
    rows: Rows
    penalty: Penalty
    grid: Grid
    max_nonzero: int | None = None
    start: WarmStart | None = None
    needs_dof: bool = False  # ridge's degrees of freedom, which take a full spectrum
