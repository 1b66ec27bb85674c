"""A sum over rows at some linear predictors: its means, residual and distance to a dual point.

Vectors hold n values for each output, one output after another. The residual is root (y - mean),
so that its product with a column z is minus the loss's gradient, as all links are canonical.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .gap import EPS
from .jit import helper, inlined
from .scalars import larger

BINOMIAL, MULTINOMIAL, POISSON = range(3)
# Means stop falling at the exponential of this, where they add nothing but can still be squared.
LEAST_LOG = -300.0
# Under this relative difference, a series gives the relative entropy to rounding.
SERIES = 1e-4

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


@inlined
def clipped_exp(point: Any, log_mean: float, y: float, root: float) -> float:
    if log_mean < LEAST_LOG:
        point.state[0].clipped += root * root * y * (LEAST_LOG - log_mean)
    return math.exp(larger(log_mean, LEAST_LOG))


@helper
def binomial_means(point: Any, predictors: Array) -> None:
    for i in range(predictors.size):
        positive = predictors[i] > 0.0
        against = 1.0 - point.y[i] if positive else point.y[i]
        odds = clipped_exp(point, -abs(predictors[i]), against, point.root[i])
        likelier = 1.0 / (1.0 + odds)
        point.mean[i] = likelier if positive else odds * likelier
        point.complement[i] = odds * likelier if positive else likelier


@helper
def multinomial_means(point: Any, predictors: Array) -> None:
    mean, complement, n = point.mean, point.complement, point.root.size
    for i in range(n):
        top, others = i, 0.0
        for cell in range(i, predictors.size, n):
            top = cell if predictors[cell] > predictors[top] else top
        for cell in range(i, predictors.size, n):
            mean[cell] = 1.0
            if cell != top:
                log_odds = predictors[cell] - predictors[top]
                mean[cell] = clipped_exp(point, log_odds, point.y[cell], point.root[i])
                others += mean[cell]
        share = 1.0 / (1.0 + others)
        for cell in range(i, predictors.size, n):
            mean[cell] *= share
            complement[cell] = 1.0 - mean[cell]
        complement[top] = others * share


@helper
def poisson_means(point: Any, predictors: Array) -> None:
    for i in range(predictors.size):
        point.mean[i] = clipped_exp(point, predictors[i], point.y[i], point.root[i])
        point.complement[i] = 1.0


@helper
def evaluate(point: Any, predictors: Array) -> None:
    state, root = point.state[0], point.root
    state.clipped = 0.0
    if state.family == BINOMIAL:
        binomial_means(point, predictors)
    elif state.family == MULTINOMIAL:
        multinomial_means(point, predictors)
    else:
        poisson_means(point, predictors)
    counts, square, total = state.family == POISSON, 0.0, 0.0
    for start in range(0, predictors.size, root.size):
        for i in range(root.size):
            cell = np.uint64(start + i)
            y, mean, complement = point.y[cell], point.mean[cell], point.complement[cell]
            point.residual[cell] = root[i] * (y * complement - (1.0 if counts else 1.0 - y) * mean)
            # The residual's change when the predictor is rounded, over EPS.
            sensitivity = root[i] * mean * complement * (1.0 + abs(predictors[cell]))
            square, total = (
                square + sensitivity * sensitivity,
                total + root[i] * root[i] * mean * complement,
            )
    state.noise = 4.0 * EPS * math.sqrt(square)
    state.curvature = total * root.size / predictors.size


@inlined
def relative_entropy(mean: float, excess: float, slack: float) -> float:
    """q log(q / mean) - q + mean, for q = mean + excess. Rounding may leave q at -`slack`."""
    share = excess / mean
    if abs(share) < SERIES:
        return 0.5 * excess * share * (1.0 - share / 3.0 + share * share / 6.0)
    if share <= -1.0:
        return mean if mean + excess >= -slack else np.inf
    return (mean + excess) * math.log1p(share) - excess


@helper
def divergence(point: Any, dual: Array, times: float) -> float:
    """The dual point stands for the means y - dual / root. This is their relative entropy to the
    model's means, and is infinite if one of them is negative."""
    root, is_binomial = point.root, point.state[0].family == BINOMIAL
    total = (1.0 - times) * point.state[0].clipped
    for start in range(0, dual.size, root.size):
        for i in range(root.size):
            cell = np.uint64(start + i)
            residual = point.residual[cell]
            excess = (residual - times * dual[cell]) * point.inverse_root[i]
            slack = 8.0 * EPS * abs(residual) * point.inverse_root[i]
            term = relative_entropy(point.mean[cell], excess, slack)
            if is_binomial:  # the first class has a mean too
                term += relative_entropy(point.complement[cell], -excess, slack)
            total += root[i] * root[i] * term
    return total
