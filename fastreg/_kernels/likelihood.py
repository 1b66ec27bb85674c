"""A sum over rows at some linear predictors: its means, residual and distance to a dual point.

Vectors hold n values for each output, one output after another. The residual is root (y - mean),
so that its product with a column z is minus the loss's gradient, as all links are canonical.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .elementary import LEAST_LOG, exponentiate, relative_entropy
from .gap import EPS
from .jit import helper
from .scalars import larger

BINOMIAL, MULTINOMIAL, POISSON = range(3)

STATE = np.dtype(
    [
        ("family", np.int64),
        ("deviance", np.float64),
        ("empty_objective", np.float64),
        ("divergence", np.float64),  # of the dual point
        ("clipped", np.float64),  # the part of the loss that lies beyond LEAST_LOG
        ("noise", np.float64),  # the rounding of the residual's product with a unit column
        ("curvature", np.float64),  # its weighted mean
        ("frozen", np.int64),  # there is a Hessian
        ("waste", np.float64),  # the work that it has cost beside a fresh one; inf if it misled
        ("column_cost", np.float64),  # of preparing one column for it
    ],
    align=True,
)


class LossPoint(NamedTuple):
    state: Array
    root: Array  # this and its inverse, which is 0 for a row without weight, have n values
    inverse_root: Array
    y: Array
    offset: Array
    predictors: Array
    mean: Array
    complement: Array  # 1 - mean to full precision, or 1 for counts: the curvature over the mean
    residual: Array


@helper
def binomial_means(point: Any, predictors: Array) -> None:
    mean, complement = point.mean, point.complement
    for i in range(predictors.size):
        mean[i] = -abs(predictors[i])
    exponentiate(mean)
    for i in range(predictors.size):
        odds, positive = mean[i], predictors[i] > 0.0
        likelier = 1.0 / (1.0 + odds)
        mean[i] = likelier if positive else odds * likelier
        complement[i] = odds * likelier if positive else likelier


@helper
def multinomial_means(point: Any, predictors: Array) -> None:
    """A complement is the sum over the classes before and after, as 1 - mean would lose digits."""
    mean, complement, n = point.mean, point.complement, point.root.size
    # The residual is scratch until `evaluate` fills it. `before` ends as each row's total.
    top, before, after = point.residual[:n], point.residual[n : 2 * n], point.residual[:n]
    for start in range(0, mean.size, n):
        own = predictors[start:]
        for i in range(n):
            top[i] = larger(top[i], own[i]) if start else own[i]
    for start in range(0, mean.size, n):
        own, odds = predictors[start:], mean[start:]
        for i in range(n):
            odds[i] = own[i] - top[i]
    note_clipping(point, mean)
    exponentiate(mean)
    for i in range(n):
        before[i] = after[i] = 0.0
    for start in range(0, mean.size, n):
        odds, others = mean[start:], complement[start:]
        for i in range(n):
            others[i], before[i] = before[i], before[i] + odds[i]
    for start in range(mean.size - n, -1, -n):
        odds, others = mean[start:], complement[start:]
        for i in range(n):
            share, own_odds = 1.0 / before[i], odds[i]
            odds[i], others[i] = share * own_odds, share * (others[i] + after[i])
            after[i] += own_odds


@helper
def poisson_means(point: Any, predictors: Array) -> None:
    mean, complement = point.mean, point.complement
    for i in range(predictors.size):
        mean[i], complement[i] = predictors[i], 1.0
    exponentiate(mean)


@helper
def note_clipping(point: Any, logs: Array) -> None:
    """The loss that lies beyond LEAST_LOG, for these logarithms of the odds or of the means."""
    root, clipped, is_binomial = point.root, 0.0, point.state[0].family == BINOMIAL
    for start in range(0, logs.size, root.size):
        own, y = logs[start:], point.y[start:]
        for i in range(root.size):
            beyond = y[i] * larger(0.0, LEAST_LOG - own[i])
            beyond += (1.0 - y[i]) * larger(0.0, LEAST_LOG + own[i]) if is_binomial else 0.0
            clipped += root[i] * root[i] * beyond
    point.state[0].clipped = clipped


@helper
def evaluate(point: Any, predictors: Array) -> None:
    state, root = point.state[0], point.root
    if state.family == MULTINOMIAL:
        multinomial_means(point, predictors)
    else:
        note_clipping(point, predictors)
        if state.family == BINOMIAL:
            binomial_means(point, predictors)
        else:
            poisson_means(point, predictors)
    counts, square, total = state.family == POISSON, 0.0, 0.0
    for start in range(0, predictors.size, root.size):
        y, mean, complement = point.y[start:], point.mean[start:], point.complement[start:]
        own, residual = predictors[start:], point.residual[start:]
        for i in range(root.size):
            against, curvature = 1.0 if counts else 1.0 - y[i], root[i] * mean[i] * complement[i]
            # The residual's change when the predictor is rounded, over EPS.
            sensitivity = curvature * (1.0 + abs(own[i]))
            square += sensitivity * sensitivity
            total += root[i] * curvature
            residual[i] = root[i] * (y[i] * complement[i] - against * mean[i])
    state.noise = 4.0 * EPS * math.sqrt(square)
    state.curvature = total * root.size / predictors.size


@helper
def divergence(point: Any, dual: Array, times: float) -> float:
    """The dual point stands for the means y - dual / root. This is their relative entropy to the
    model's means, and is infinite if one of them is negative."""
    root, inverse_root, state = point.root, point.inverse_root, point.state[0]
    total = (1.0 - times) * state.clipped
    for side in range(2 if state.family == BINOMIAL else 1):  # the first class has a mean too
        means, sign = point.complement if side else point.mean, -1.0 if side else 1.0
        for start in range(0, dual.size, root.size):
            mean, residual, own = means[start:], point.residual[start:], dual[start:]
            for i in range(root.size):
                excess = sign * (residual[i] - times * own[i]) * inverse_root[i]
                slack = 8.0 * EPS * abs(residual[i]) * inverse_root[i]
                total += root[i] * root[i] * relative_entropy(mean[i], excess, slack)
    return total
