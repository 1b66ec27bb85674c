"""Losses. A task minimises half its loss's weighted mean deviance, plus its penalty."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from .._runtime import Array, Selection
from .families import Family, Gaussian
from .rows import Rows


class Loss:
    """A family with its data. Predictors have shape (rows, models, K), and lack the offset.

    With a free intercept they may lack a `baseline` too.
    """

    family: Family
    rows: Rows  # those on which y is present
    Y: Array  # what the predictors are to fit, one output a row
    given: Array  # the caller's y
    baselines: Array
    offset: Array | None  # in the shape of Y
    classes: Array | None = None
    names: Array | None = None  # of joint responses

    @abstractmethod
    def null_model(self, rows: Rows) -> tuple[Array, Array]:
        """The K intercepts of the model without columns, and its (K, n) residuals."""

    @abstractmethod
    def null_deviance(self, rows: Rows) -> Array:
        """The mean deviance with nothing but the offset and a free intercept."""

    def curvature(self, rows: Rows) -> float:
        """The mean second derivative at the null model."""
        return 1.0

    def observed(self, rows: Selection) -> Array:
        """These rows of Y, shaped to meet predictors."""
        return self.Y.T[rows, None]

    def links(self, rows: Selection, predictors: Array) -> Array:
        offset = 0.0 if self.offset is None else self.offset.T[rows, None]
        return np.minimum(predictors + self.baselines + offset, self.family.largest_link)

    def predictions(self, rows: Selection, predictors: Array) -> Array:
        return self.family.mean(self.links(rows, predictors))


class Responses:
    """Numeric responses that are present on the same rows, one in each of the K rows of `given`.

    `Y` is without the offset and, with a free intercept, without its mean, the baseline. That way
    a y near 1e12 costs the predictors no digits.
    """

    def __init__(
        self, given: Array, rows: Rows, centered: bool, offset: Array | None = None
    ) -> None:
        self.given, self.rows, self.centered, self.offset = given, rows, centered, offset
        Y = given if offset is None else given - offset
        means, deviations = rows.center(Y)
        self.baselines: Array = means if centered else np.zeros(len(Y))
        self.Y = deviations if centered else Y
        self.variances = rows.mean_squares(deviations)


class SquaredError(Loss):
    """The loss of some `outputs` of the `responses`. Each output has a deviance of its own."""

    family: Gaussian = Gaussian()

    def __init__(self, responses: Responses, outputs: Selection) -> None:
        self.responses, self.outputs, self.rows = responses, outputs, responses.rows
        self.Y, self.baselines = responses.Y[outputs], responses.baselines[outputs]
        self.offset = None if responses.offset is None else responses.offset[outputs]

    @cached_property
    def given(self) -> Array:  # type: ignore[override]
        return self.responses.given[self.outputs][0]

    def null_model(self, rows: Rows) -> tuple[Array, Array]:
        if self.responses.centered and rows is not self.rows:
            return rows.center(self.Y)
        return np.zeros(len(self.Y)), self.Y

    def null_deviance(self, rows: Rows) -> Array:
        if rows is self.rows:
            return self.responses.variances[self.outputs]
        return rows.mean_squares(rows.center(self.Y)[1])

    def deviances(self, rows: Selection, predictors: Array) -> Array:
        """Twice the loss of each of these rows' predictors."""
        return self.family.deviances(self.observed(rows), predictors)

    def errors(self, rows: Selection, predictors: Array) -> Array:
        """The predictions less y."""
        return predictors - self.observed(rows)

    def mean_deviances(self, rows: Rows, predictors: Array) -> Array:
        return rows.weights @ self.deviances(slice(None), predictors)[..., 0]

    def separated(self) -> list[SquaredError]:
        """Losses that add up to this one and share no coefficients."""
        outputs = np.arange(len(self.responses.Y))[self.outputs].tolist()
        return [SquaredError(self.responses, slice(k, k + 1)) for k in outputs]


class JointSquaredError(SquaredError):
    """The sum over all the responses, which have one deviance between them."""

    def __init__(self, responses: Responses, names: Array) -> None:
        super().__init__(responses, slice(0, len(responses.Y)))
        self.given, self.names = responses.given.T, names

    def null_deviance(self, rows: Rows) -> Array:
        return super().null_deviance(rows).sum(keepdims=True)

    def deviances(self, rows: Selection, predictors: Array) -> Array:
        errors = self.errors(rows, predictors)
        return np.einsum("ilk,ilk->il", errors, errors)[..., None]
