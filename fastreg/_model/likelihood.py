"""The loss of any family but the gaussian, and its model without columns."""

from typing import NamedTuple

import numpy as np

from .._runtime import Array, Selection
from .families import CurvedFamily
from .loss import Loss
from .rows import FEW_FOLDS, Rows

# Intercepts take Newton steps until one is this short. Their error is then about its square.
LAST_STEP, NEWTON_STEPS = 1e-8, 200


class NullModel(NamedTuple):
    intercepts: Array
    deviance: Array
    curvature: float


class Likelihood(Loss):
    family: CurvedFamily
    name = "y"  # in errors

    def __init__(
        self,
        family: CurvedFamily,
        Y: Array,
        given: Array,
        classes: Array | None,
        rows: Rows,
        centered: bool,
        offset: Array | None,
    ) -> None:
        self.family, self.Y, self.given, self.classes = family, Y, given, classes
        self.rows, self.centered, self.offset = rows, centered, offset
        self.baselines = np.zeros(len(Y))
        if offset is not None and not centered and offset.max() > family.largest_link:
            raise ValueError(f"offset is up to {offset.max():g}. Pass the exposure's logarithm.")
        self._null_models: dict[Rows, NullModel] = {}

    def null_model(self, rows: Rows) -> tuple[Array, Array]:
        intercepts = self._null(rows).intercepts * self.centered
        errors = self.errors(slice(None), intercepts[None, None])[:, 0]
        return intercepts, -errors.T

    def null_deviance(self, rows: Rows) -> Array:
        return self._null(rows).deviance

    def curvature(self, rows: Rows) -> float:
        return self._null(rows).curvature

    def deviances(self, rows: Selection, predictors: Array) -> Array:
        return self.family.deviances(self.observed(rows), self.links(rows, predictors))

    def errors(self, rows: Selection, predictors: Array) -> Array:
        return self.predictions(rows, predictors) - self.observed(rows)

    def best_intercepts(self, rows: Rows, fitted: Array, intercepts: Array) -> Array:
        """Those that go with these (n, K) predictors, by Newton's method from a guess."""
        target, weights = self.Y @ rows.weights, rows.weights
        for _ in range(NEWTON_STEPS):
            means = self.predictions(slice(None), (fitted + intercepts)[:, None])[:, 0]
            hessian = self.family.hessian(means, weights) + 1e-300 * np.eye(len(target))
            step = np.linalg.lstsq(hessian, target - weights @ means, 1e-13)[0]
            # Curvature grows at most exponentially, so a step of this length always gains.
            length = np.ptp(step) if step[1:].size else abs(step[0])
            intercepts = intercepts + step * (np.log1p(length) / length if length else 0.0)
            if length < LAST_STEP:
                break
        return intercepts

    def _null(self, rows: Rows) -> NullModel:
        if (known := self._null_models.get(rows)) is None:
            if len(self._null_models) > FEW_FOLDS:
                self._null_models.clear()
            known = self._null_models[rows] = self._fit_null(rows)
        return known

    def _fit_null(self, rows: Rows) -> NullModel:
        """Of several intercepts, the last is zero: only their differences matter."""
        target, family = self.Y @ rows.weights, self.family
        self._require_every_outcome(rows, target)
        intercepts, means, weights = family.link(target), target[None], np.ones(1)
        if self.offset is not None:
            # From below, the first step is exact for counts.
            weights, offset = rows.weights, self.offset[:, rows.weights > 0]
            intercepts -= offset.mean(axis=1) if family.has_classes else offset.max()
            intercepts = self.best_intercepts(rows, np.zeros((1, 1)), intercepts)
            means = self.predictions(slice(None), intercepts[None, None])[:, 0]
        if len(target) > 1:
            intercepts = intercepts - intercepts[-1]
        deviance = rows.weights @ self.deviances(slice(None), intercepts[None, None])[:, 0]
        return NullModel(intercepts, deviance, family.hessian(means, weights).trace() / len(target))

    def _require_every_outcome(self, rows: Rows, means: Array) -> None:
        where = self.name if rows is self.rows else f"In {self.name}, a fold's training part"
        advice = "" if rows is self.rows else " Use other folds, or merge or drop rare classes."
        if self.classes is None:
            if not means.any():
                raise ValueError(
                    f"{where} has no count above 0, so an intercept has no finite optimum."
                )
            return
        shares = means if len(means) > 1 else np.append((1 - self.Y) @ rows.weights, means)
        if not shares.all():
            absent = self.classes.tolist()[shares.argmin()]
            raise ValueError(
                f"{where} has no row of class {absent!r} with weight, so an intercept has no "
                f"finite optimum.{advice}"
            )
