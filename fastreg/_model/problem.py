"""The data that a call's work shares, and one piece of that work: a task, its penalty and grid."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._designs import Design
from .._runtime import Array
from ..exceptions import ConvergenceWarning
from .features import NO_ENCODING, Encoding, FeatureGroups
from .loss import Loss
from .rows import Rows
from .solution import WarmStart

# Below this L1 share the first model lies so high that the default grid must be made longer.
SMALL_L1_RATIO = 0.01
# Ridge's grid overshoots the spectrum by this factor at both ends: 1% fit, and 1% shrinkage.
SPECTRUM_MARGIN = 100.0
FEW_LAMS = 10


class Penalty(NamedTuple):
    """sum_j f_j [l1_ratio |s_j w_j| + (1 - l1_ratio) / 2 (s_j w_j)^2], with w inside the bounds.

    In a group, the L1 terms become sqrt(size) |s w|.
    """

    l1_ratio: float
    standardize: bool = False
    factor: Array | None = None
    bounds: tuple[Array, Array] | None = None
    groups: Array | None = None  # each column's, from 0 up; one without a penalty stands alone
    joint: bool = False  # a group has the coefficients of all outputs

    def included(self, p: int) -> Array:
        """The columns that an infinite factor does not exclude."""
        return np.arange(p) if self.factor is None else (self.factor < np.inf).nonzero()[0]

    def group_sizes(self) -> Array | int:
        """That of each column's group."""
        return 1 if self.groups is None else np.bincount(self.groups)[self.groups]

    def is_grouped(self, outputs: int) -> bool:
        return self.l1_ratio > 0 and (self.groups is not None or (self.joint and outputs > 1))

    def owners(self, p: int, outputs: int, intercepts: int) -> Array | None:
        """The group of each unknown, or None if each stands alone."""
        if not self.is_grouped(outputs):
            return None
        groups = np.arange(p) if self.groups is None else self.groups
        count = int(groups.max()) + 1
        owners = groups + (not self.joint) * count * np.arange(outputs)[:, None]
        return np.append(owners, owners.max() + 1 + np.arange(intercepts))

    def weights(self, norms: Array, scales: Array) -> tuple[Array, Array]:
        """Each column's f s sqrt(size) and f s^2; infinite where its coefficient must be zero."""
        s = scales if self.standardize else np.sign(norms)
        l1, usable = s, s > 0
        if self.factor is not None:
            usable &= self.factor < np.inf
            l1 = s * np.where(usable, self.factor, 0.0)
        if self.bounds is not None:
            usable &= self.bounds[0] < self.bounds[1]
        l2 = l1 * s if self.standardize else l1
        if self.groups is not None:
            l1 = l1 * np.sqrt(self.group_sizes())
        if np.count_nonzero(usable) == usable.size:
            return l1, l2
        return np.where(usable, l1, np.inf), np.where(usable, l2, np.inf)


def geometric(first: float, last: float, count: int) -> Array:
    return first * np.exp(np.arange(count) * (math.log(last / first) / max(count - 1, 1)))


@dataclass(frozen=True, eq=False)
class Grid:
    """Falling, distinct values of lam, or the rule that gives them once the data is measured."""

    lams: Array | None = None
    count: int = 100
    min_ratio: float | None = None
    default_ratio: float = 1e-2

    def __len__(self) -> int:
        return self.count if self.lams is None else len(self.lams)

    @property
    def is_zero(self) -> bool:
        return self.lams is not None and self.lams[0] == 0

    @property
    def is_long(self) -> bool:
        """Whether it has enough values of lam to repay work that they all share."""
        return len(self) > FEW_LAMS

    def below(self, lam_max: float, l1_ratio: float) -> Array:
        """The grid of a path whose first non-empty model lies just under `lam_max`."""
        ratio = self.default_ratio * min(l1_ratio / SMALL_L1_RATIO, 1.0)
        return self._from(lam_max or 1.0, ratio)

    def spanning(self, largest: float, smallest: float) -> Array:
        """The grid of a ridge path, from the extreme non-zero eigenvalues."""
        if largest == 0:
            largest = smallest = 1.0
        return self._from(SPECTRUM_MARGIN * largest, smallest / largest / SPECTRUM_MARGIN**2)

    def _from(self, first: float, default_ratio: float) -> Array:
        if self.lams is not None:
            return self.lams
        return geometric(first, first * (self.min_ratio or default_ratio), self.count)


@dataclass(frozen=True)
class Problem:
    """Checked input. A penalised intercept is the design's last column, a column of ones."""

    design: Design
    weights: Array
    centered: bool  # the intercept is free
    ones: bool  # the intercept is penalised
    tol: float
    max_iter: int
    names: Array | None = None
    warning: type[Warning] = ConvergenceWarning  # for models that miss `tol`
    groups: FeatureGroups | None = None
    encoding: Encoding = NO_ENCODING

    @property
    def width(self) -> int:
        """The number of the user's columns."""
        return self.design.shape[1] - self.ones

    def on_columns(self, columns: Array, design: Design) -> Problem:
        """For a design that begins with these columns. Errors still call them by their names."""
        names, own = np.full(len(columns), "(intercept)", object), columns < self.width
        names[own] = columns[own] if self.names is None else self.names[columns[own]]
        return replace(self, design=design, ones=False, names=names, groups=None)


@dataclass(frozen=True, eq=False)
class Task[AnyLoss: Loss]:
    """One path: minimise the loss on these rows plus lam times the penalty, for each lam.

    A fold is a task on fewer rows. Responses and values of `l1_ratio` are tasks too.
    """

    loss: AnyLoss
    rows: Rows
    penalty: Penalty
    grid: Grid
    max_nonzero: int | None = None
    start: WarmStart | None = None
    needs_dof: bool = False  # ridge's degrees of freedom, which take a full spectrum
    relax: tuple[float, ...] = ()  # the shares of refits that are wanted, other than 0
    overshoots: bool = False  # the path keeps its first model that is over `max_nonzero`
    free: Array | None = None  # at lam = 0, the (K, p) coefficients that may be non-zero
