"""Metrics that compare rows with each other. Each takes outcomes, values (rows, L) and weights."""

import numpy as np

from .._kernels.concordance import ENTERS, FAILS, LEAVES, sweep_pairs
from .._model import RiskSets
from .._runtime import Array

# Values this close, beside their spread or their size, are ties. Equal rows can differ that much,
# because a matrix product's rounding depends on the row's place.
TIED_BY_SPREAD, TIED_BY_SIZE = 1e-11, 1e-14


def _sort(values: Array) -> tuple[Array, Array]:
    """Each column's order, and whether each value in that order ties with the one before."""
    order = np.argsort(values, axis=0)
    ranked, tenth = np.take_along_axis(values, order, 0), len(values) // 10
    spread = ranked[-1 - tenth] - ranked[tenth]
    rounding = TIED_BY_SPREAD * spread + TIED_BY_SIZE * np.abs(ranked[1:])
    return order, np.diff(ranked, axis=0) <= rounding


def auc(shares: Array, values: Array, weights: Array) -> Array:
    """The chance that a row of the second class outranks one of the first. Ties count a half."""
    positive, negative = weights * shares, weights * (1 - shares)
    if not (positive.any() and negative.any()):
        raise ValueError(
            "metric='auc' needs both classes among the rows that it scores. "
            "Use another metric or, in cv, fewer folds."
        )
    order, tied = _sort(values)
    upto = np.cumsum(negative[order], axis=0)
    # Spread the weight below a run of ties, and that up to its end, over the run.
    below = np.zeros_like(upto)
    below[1:] = np.where(tied, 0.0, upto[:-1])
    upto[:-1][tied] = np.inf
    beaten = np.maximum.accumulate(below) + np.minimum.accumulate(upto[::-1])[::-1]
    return np.sum(positive[order] * beaten, axis=0) / (2 * positive.sum() * negative.sum())


def correlation(y: Array, values: Array, weights: Array) -> Array:
    """Pearson's, and 0 for constant predictions."""
    both = np.column_stack([y, values])
    both -= both[0].copy()  # so that a constant becomes exactly zero
    both -= weights @ both / weights.sum()
    norms = np.sqrt(weights @ both**2)
    if not norms[0]:
        raise ValueError(
            "metric='correlation' needs y to vary among the rows that it scores. "
            "Use another metric or, in cv, fewer folds."
        )
    return (weights * both[:, 0] / norms[0]) @ both[:, 1:] / np.where(norms[1:], norms[1:], 1.0)


def concordance(sets: RiskSets, links: Array, weights: Array) -> Array:
    """Harrell's: the chance that an event outranks a row which outlives it. Ties count a half.

    `links` and `weights` have a row for each of `sets.rows`.
    """
    compared = (sets.first < sets.end).nonzero()[0]
    rows = np.concatenate([compared, compared, sets.failing])
    times = np.concatenate([sets.end[compared], sets.first[compared], sets.end[sets.failing]])
    actions = np.repeat([LEAVES, ENTERS, FAILS], [len(compared), len(compared), len(sets.failing)])
    if not compared.size:
        raise ValueError(
            "metric='concordance' needs an event that another row outlives, among the rows that it "
            "scores. Use another metric or, in cv, fewer folds or small strata as groups."
        )
    in_time, (order, tied) = np.lexsort((actions, times)), _sort(links)
    ranks, steps = np.ones(links.shape[::-1], np.int64), (rows[in_time], actions[in_time], weights)
    np.put_along_axis(ranks.T, order[1:], 1 + np.cumsum(~tied, axis=0), 0)
    return np.array([sweep_pairs(*steps, own, np.zeros(len(own) + 1)) for own in ranks])
