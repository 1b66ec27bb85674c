"""Harrell's concordance, by a sweep over time with a Fenwick tree over the predictors' ranks."""

import numpy as np

from .._runtime import Array
from .jit import inlined, kernel

# What happens to a row, in the order in which it does at one time.
LEAVES, ENTERS, FAILS = range(3)


@inlined
def weight_under(sums: Array, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += sums[np.uint64(rank)]
        rank &= rank - 1
    return total


@kernel
def sweep_pairs(rows: Array, actions: Array, weights: Array, ranks: Array, sums: Array) -> float:
    """The concordance. Ranks start at 1, and `sums` starts as zeros, with a place for each."""
    top, surplus, pairs = sums.size - 1, 0.0, 0.0
    for k in range(rows.size):
        weight, rank = weights[rows[k]], ranks[rows[k]]
        if actions[k] == FAILS:
            at_risk = weight_under(sums, top)
            above = at_risk - weight_under(sums, rank)
            surplus += weight * (weight_under(sums, rank - 1) - above)
            pairs += weight * at_risk
            continue
        while rank <= top:
            sums[np.uint64(rank)] += weight if actions[k] == ENTERS else -weight
            rank += rank & -rank
    return 0.5 + 0.5 * surplus / pairs
