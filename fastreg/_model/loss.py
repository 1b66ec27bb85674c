"""Losses. A task minimises half its loss's weighted mean deviance, plus its penalty."""

from dataclasses import dataclass

import numpy as np

from .._runtime import Array, Selection, lazy
from .rows import Rows


class Responses:
    """Responses that are present on the same rows. `Y` holds one in each of its K rows.

    With a free intercept, each has its mean taken off as a `baseline`, and linear predictors leave
    it out too. That way a y near 1e12 costs them no digits.
    """

    def __init__(self, Y: Array, rows: Rows, centered: bool) -> None:
        self.given, self.rows, self.centered = Y, rows, centered
        means, deviations = rows.center(Y)
        self.baselines: Array = means if centered else np.zeros(len(Y))
        self.Y = deviations if centered else Y
        self.variances = rows.mean_squares(deviations)


@dataclass(frozen=True, eq=False)
class SquaredError:
    """The loss of some `outputs` of the `responses`. Predictors have shape (rows, models, K)."""

    responses: Responses
    outputs: Selection

    @lazy
    def Y(self) -> Array:
        return self.responses.Y[self.outputs]

    def null_model(self, rows: Rows) -> tuple[Array, Array]:
        """The K intercepts of the model without columns, and its (K, n) residuals."""
        if self.responses.centered and rows is not self.responses.rows:
            return rows.center(self.Y)
        return np.zeros(len(self.Y)), self.Y

    def null_deviance(self, rows: Rows) -> Array:
        """The mean deviance of each output with nothing but a free intercept."""
        if rows is self.responses.rows:
            return self.responses.variances[self.outputs]
        return rows.mean_squares(rows.center(self.Y)[1])

    def observed(self, rows: Selection) -> Array:
        """These rows' y less its baseline, shaped to meet predictors."""
        return self.Y.T[rows, None]

    def deviances(self, rows: Selection, predictors: Array) -> Array:
        """Twice the loss of each of these rows' predictors."""
        errors = predictors - self.observed(rows)
        return np.square(errors, out=errors)

    def separated(self) -> list["SquaredError"]:
        """Losses that add up to this one and share no coefficients."""
        outputs = np.arange(len(self.responses.Y))[self.outputs].tolist()
        return [SquaredError(self.responses, slice(k, k + 1)) for k in outputs]


# Code that says Loss uses only the methods above, so that other losses can join this name.
Loss = SquaredError
