"""Proof that a batch solved on the candidates alone is optimal over all columns."""

import numpy as np

from .._kernels.gap import rounding_level
from .._kernels.screen import chord_radii, raise_ratios, scale_duals
from .._problem import Problem
from .._types import Array, Selection
from .target import Target

# Dual points swept for each batch. More cost arithmetic in every sweep, and leave fewer suspects.
ANCHORS = 4
# How far past the last anchor, in chords, the ranking of candidates looks.
LOOKAHEAD = 1.5


class Certifier:
    """One task's anchors, and the ranking of columns that they give.

    For each batch: `begin`, then `screen` with the anchors' products, `inspect` with all dual
    points' products for the suspects, and `conclude`.
    """

    def __init__(self, problem: Problem, target: Target, center: Array) -> None:
        self._target = target
        stats, bounds = target.columns, problem.bounds
        l1 = stats.penalty.l1
        # Unpenalised columns are always candidates, so they need no proof.
        inverse = 1 / l1 if problem.factor is None else 1 / np.where(l1 > 0, l1, np.inf)
        inverse /= target.task.l1_ratio or 1.0
        self._rise = inverse if bounds is None else inverse * (bounds[1] > 0)
        self._fall = inverse if bounds is None else inverse * (bounds[0] < 0)
        # Sweeps centre every task's columns alike, which adds to their rounding.
        spread = stats.penalty.spread
        self._reach = inverse * (
            spread if stats.mean is center else spread + abs(stats.mean - center)
        )
        self._rounding = rounding_level(len(target.root))

    def start(self, dual: Array, gradient: Array) -> float:
        """Anchor on the model without penalised columns; return the lam at which that ends."""
        ratios = np.zeros(len(gradient))
        self._raise(gradient[None], np.zeros(1), ratios)
        largest = int(ratios.argmax())
        noise = self._rounding * np.sqrt(self._target.y @ self._target.y) * self._reach[largest]
        lam_max = float(ratios[largest]) if ratios[largest] > noise else 0.0
        self._dual, self._products = dual / (lam_max or 1.0), gradient[None] / (lam_max or 1.0)
        self._norm = float(np.sqrt(self._dual @ self._dual))
        self.scores = ratios
        return lam_max

    def begin(self, duals: Array, lams: Array) -> Array:
        """Take a batch's dual points, and return the vectors to sweep."""
        count, target = len(lams), self._target
        self._duals, self.vectors, self._norms = duals, np.empty_like(duals), np.empty(count)
        scale_duals(duals, lams, target.root, target.centered, self.vectors, self._norms)
        anchors = min(ANCHORS, count)
        self._anchors = np.array([count * (a + 1) // anchors - 1 for a in range(anchors)])
        self._passed = count
        del self.scores  # with millions of columns, each such vector counts
        return self.vectors[self._anchors]

    def screen(self, products: Array, candidates: Array) -> Array:
        """The columns that the anchors' products leave in doubt."""
        self._fresh = products
        radii = np.zeros(len(self._anchors) + 1)
        chord_radii(self._dual, self._duals, self._anchors, radii, np.empty((2, len(self._dual))))
        radii += self._rounding * max(self._norm, self._norms.max())
        self._bounds = np.zeros(products.shape[1])
        self._raise(products, radii[1:], self._bounds)
        if self._anchors[0] > 0:
            self._raise(self._products, radii, self._bounds)
        self._bounds[candidates] = 0.0
        self._candidates = candidates
        return (self._bounds > 1).nonzero()[0]

    def inspect(self, products: Array, columns: Selection) -> None:
        """Check these columns against every dual point of the batch."""
        doubtful = self._bounds[columns] > 1  # a range holds candidates too
        limits = [array[columns] * doubtful for array in (self._rise, self._fall, self._reach)]
        ratios = np.zeros(len(doubtful))
        first = raise_ratios(products, self._rounding * self._norms, *limits, ratios)
        self._passed = min(self._passed, first)
        self._bounds[columns] = ratios

    def conclude(self, binding: bool) -> tuple[int, Array]:
        """The number of steps proven, and the violators. Only a `binding` batch can fail."""
        passed = self._passed if binding else len(self._norms)
        failed = passed < len(self._norms)
        violators = (self._bounds > 1).nonzero()[0] if failed else self._anchors[:0]
        fresh = self._fresh
        before = fresh[-2:-1] if len(fresh) > 1 else self._products
        self.scores = self._bounds
        self.scores[:] = 0.0
        self._raise((fresh[-1:] - before) * LOOKAHEAD + fresh[-1:], np.zeros(1), self.scores)
        self._raise(fresh[-1:], np.zeros(1), self.scores)
        latest = int(self._anchors.searchsorted(passed)) - 1
        if latest >= 0:
            step = self._anchors[latest]
            self._dual, self._norm = self._duals[step].copy(), self._norms[step]
            self._products = fresh[latest : latest + 1].copy()
        del self._fresh, self._bounds, self._duals, self.vectors
        return passed, violators

    def _raise(self, products: Array, radii: Array, ratios: Array) -> None:
        raise_ratios(products, radii, self._rise, self._fall, self._reach, ratios)
