"""The losses whose Hessian varies, and those among them that are a sum over rows."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._kernels.likelihood import STATE, LossPoint
from .._kernels.losses import Point
from .._runtime import Array, Selection
from .families import CurvedFamily
from .loss import Loss
from .rows import ByRows, Rows

# Intercepts take Newton steps until one is this short. Their error is then about its square.
LAST_STEP, NEWTON_STEPS = 1e-8, 200


class NullModel(NamedTuple):
    intercepts: Array
    deviance: Array
    curvature: float


class Derivatives(NamedTuple):
    """Of a loss at some (n, K) predictors. They lack the rows' weights."""

    residuals: Array
    times_hessian: Callable[[Array], Array]
    curvature: float  # the weighted mean of the Hessian's diagonal, about
    of_intercepts: Array  # their Hessian, with the weights; zero if they change nothing


class Likelihood(Loss):
    name = "y"  # in errors
    has_intercepts: bool  # free ones, which solvers must find

    def __init__(self) -> None:
        self._null_models = ByRows[NullModel]()

    @abstractmethod
    def derivatives(self, rows: Rows, predictors: Array) -> Derivatives: ...

    @abstractmethod
    def mean_deviances(self, rows: Rows, predictors: Array) -> Array:
        """One for each model. There are predictors for all n rows."""

    @abstractmethod
    def point(self, rows: Rows) -> Point:
        """The memory in which kernels evaluate it."""

    @abstractmethod
    def _fit_null(self, rows: Rows) -> NullModel: ...

    def null_model(self, rows: Rows) -> tuple[Array, Array]:
        intercepts = self._null(rows).intercepts * self.has_intercepts
        return intercepts, self.derivatives(rows, intercepts[None]).residuals.T

    def null_deviance(self, rows: Rows) -> Array:
        return self._null(rows).deviance

    def curvature(self, rows: Rows) -> float:
        return self._null(rows).curvature

    def _null(self, rows: Rows) -> NullModel:
        return self._null_models.get(rows, self._fit_null)

    def _naming(self, rows: Rows) -> str:
        return self.name if rows is self.rows else f"In {self.name}, a fold's training part"


class RowLikelihood(Likelihood):
    family: CurvedFamily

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
        super().__init__()
        self.family, self.Y, self.given, self.classes = family, Y, given, classes
        self.rows, self.has_intercepts, self.offset = rows, centered, offset
        self.baselines = np.zeros(len(Y))
        if offset is not None and not centered and offset.max() > family.largest_link:
            raise ValueError(f"offset is up to {offset.max():g}. Pass the exposure's logarithm.")

    def deviances(self, rows: Selection, predictors: Array) -> Array:
        return self.family.deviances(self.observed(rows), self.links(rows, predictors))

    def errors(self, rows: Selection, predictors: Array) -> Array:
        return self.predictions(rows, predictors) - self.observed(rows)

    def derivatives(self, rows: Rows, predictors: Array) -> Derivatives:
        means = self.predictions(slice(None), predictors[:, None])[:, 0]
        means = np.broadcast_to(means, self.Y.T.shape)
        times_hessian = partial(self.family.times_hessian, means)
        diagonal = rows.weights @ (means * (1 - means) if self.family.has_classes else means)
        of_intercepts = -(means.T * rows.weights) @ means
        np.fill_diagonal(of_intercepts, diagonal)
        return Derivatives(self.Y.T - means, times_hessian, diagonal.mean(), of_intercepts)

    def mean_deviances(self, rows: Rows, predictors: Array) -> Array:
        return rows.weights @ self.deviances(slice(None), predictors)[..., 0]

    def point(self, rows: Rows) -> LossPoint:
        state, y = np.zeros(1, STATE), self.Y.ravel()
        state["family"] = self.family.code
        offset = np.zeros(y.size) if self.offset is None else self.offset * (rows.root > 0)
        vectors = np.empty((4, y.size))
        return LossPoint(state, rows.root, rows.inverse_root, y, offset.ravel(), *vectors)

    def best_intercepts(
        self, rows: Rows, fitted: Array, intercepts: Array
    ) -> tuple[Array, Derivatives]:
        """Those that go with these (n, K) predictors, from a guess, and the derivatives there."""
        for _ in range(NEWTON_STEPS):
            at = self.derivatives(rows, fitted + intercepts)
            hessian = at.of_intercepts + 1e-300 * np.eye(len(intercepts))
            step = np.linalg.lstsq(hessian, rows.weights @ at.residuals, 1e-13)[0]
            # Curvature grows at most exponentially, so a step of this length always gains.
            length = np.ptp(step) if step[1:].size else abs(step[0])
            intercepts = intercepts + step * (np.log1p(length) / length if length else 0.0)
            if length < LAST_STEP:
                break
        return intercepts, at._replace(residuals=at.residuals - at.times_hessian(step[None]))

    def _fit_null(self, rows: Rows) -> NullModel:
        """Of several intercepts, the last is zero: only their differences matter."""
        target, family = self.Y @ rows.weights, self.family
        self._require_every_outcome(rows, target)
        intercepts = family.link(target)
        hessian = family.times_hessian(target, np.eye(len(target)))
        if self.offset is not None:
            # From below, the first step is exact for counts.
            offset = self.offset[:, rows.weights > 0]
            intercepts -= offset.mean(axis=1) if family.has_classes else offset.max()
            intercepts, at = self.best_intercepts(rows, np.zeros((1, 1)), intercepts)
            hessian = at.of_intercepts
        if len(target) > 1:
            intercepts = intercepts - intercepts[-1]
        deviance = self.mean_deviances(rows, intercepts[None, None])
        return NullModel(intercepts, deviance, hessian.trace() / len(target))

    def _require_every_outcome(self, rows: Rows, means: Array) -> None:
        where = self._naming(rows)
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
