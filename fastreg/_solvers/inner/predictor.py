"""The last two solutions of a path, and the line through them."""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array
from .subproblem import Subproblem


class PathPoint(NamedTuple):
    lam: float
    coefs: Array
    gradient: Array
    held: Array  # the dual point, which predicts the residual at the optimum
    residual: Array


class Predictor:
    def __init__(self) -> None:
        self._points: list[PathPoint] = []
        self._ids = np.zeros(0, np.int64)

    @property
    def has_line(self) -> bool:
        return len(self._points) == 2

    def add(self, point: PathPoint) -> None:
        # A step that failed its proof comes again, and replaces its first solution.
        earlier = [old for old in self._points if old.lam != point.lam]
        self._points = [*earlier[-1:], point]

    def carry_to(self, sub: Subproblem) -> None:
        """Restate the solutions on a new working set."""
        ids = sub.columns["id"].copy()
        for k, point in enumerate(self._points):
            coefs = np.zeros(max(self._ids.max(), ids.max()) + 1)
            coefs[self._ids] = point.coefs
            sub.correlate(point.held)
            self._points[k] = point._replace(coefs=coefs[ids], gradient=sub.gradient.copy())
        self._ids, self._bounds = ids, (sub.columns["lower"].copy(), sub.columns["upper"].copy())

    def predict(self, sub: Subproblem, lam: float) -> PathPoint:
        """The point on the line at `lam`, with no sign or bound crossed."""
        if not self.has_line:
            sub.correlate(sub.residual)
            residual = sub.residual.copy()
            return PathPoint(lam, sub.columns["coef"].copy(), sub.gradient, residual, residual)
        before, last = self._points
        ahead = min(max((last.lam - lam) / (before.lam - last.lam), -2.0), 2.0)
        line, gradient, held, residual = (
            new + ahead * (new - old) for old, new in zip(before[1:], last[1:], strict=True)
        )
        coefs = np.clip(line * (line * last.coefs > 0), *self._bounds)
        sub.subtract(coefs - line, residual)
        return PathPoint(lam, coefs, gradient, held, residual)
