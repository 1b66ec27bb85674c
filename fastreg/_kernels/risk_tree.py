"""Cox's risk sets as sums of two parts at a time, so that nothing is ever subtracted.

Nodes 0 to n - 1 are the rows, node n is empty, and node n + 1 + k is *merge* k of two earlier
nodes. A row's risk is its weight times exp(predictor), a merge's is the sum of its parts', and the
parts have *shares* p and q of it. The last merges are the *terms* of the partial likelihood: the
rest of a risk set, and its events.

Each term's events *flow* down to the rows in proportion to the shares. What reaches a row is its
expected number of events. With F the flow through a merge, and m a node's mean of z under the
shares, z'Hz is the sum of F p q (m_first - m_second)^2 over the merges.

Arrays of `width` vectors have the values of one node side by side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .jit import helper, inlined
from .scalars import larger

# A risk is a mass times exp(level), with the level a multiple of this. It cannot overflow, and the
# two parts of a merge nearly always have one level.
LEVEL = 256.0
# Shares stop falling here, where they add nothing but can still be squared.
LEAST_SHARE = 1e-130


class RiskTree(NamedTuple):
    parts: Array  # (merges, 2) nodes
    counted: Array  # how much of its second part a merge counts: under 1 in Efron's terms
    saturated: Array  # (merges, 2) flows to the parts in a perfect fit
    sets: Array  # each term's risk set


@inlined
def log_share(mass: float, level: float, risk: Array) -> float:
    return math.log(mass / risk[0]) + (level - risk[1])


@helper
def add_risks(tree: Any, predictors: Array, risks: Array, shares: Array) -> float:
    """Set each node's (mass, level) and the shares. Returns the loss that LEAST_SHARE hides."""
    n, clipped = predictors.size, 0.0
    for i in range(n):
        level = LEVEL * np.rint(predictors[i] / LEVEL)
        risks[i, 0], risks[i, 1] = math.exp(predictors[i] - level), level
    risks[n, 0], risks[n, 1] = 1.0, -1e300
    for k in range(len(shares)):
        a, b, node = tree.parts[k, 0], tree.parts[k, 1], np.uint64(n + 1 + k)
        first, second, level = risks[a, 0], tree.counted[k] * risks[b, 0], risks[a, 1]
        if risks[b, 1] != level:
            level = larger(level, risks[b, 1])
            first *= math.exp(risks[a, 1] - level)
            second *= math.exp(risks[b, 1] - level)
        risks[node, 0], risks[node, 1] = first + second, level
        inverse = 1.0 / (first + second)
        shares[k, 0], shares[k, 1] = first * inverse, second * inverse
        for side in range(2):
            if shares[k, side] < LEAST_SHARE:
                part, shares[k, side] = tree.parts[k, side], LEAST_SHARE
                mass = risks[part, 0] * (tree.counted[k] if side else 1.0)
                below = math.log(LEAST_SHARE) - log_share(mass, risks[part, 1], risks[node])
                clipped += tree.saturated[k, side] * below
    return clipped


@inlined
def contrast(tree: Any, shares: Array, scales: Array, means: Array, out: Array, width: int) -> None:
    """From the rows' values in `means`, each merge's difference of means, times its scale."""
    width_, first_merge = np.uint64(width), np.uint64(means.size // width - len(shares))
    for k in range(np.uint64(len(shares))):
        a, b = tree.parts[k, 0] * width_, tree.parts[k, 1] * width_
        p, q, scale, node = shares[k, 0], shares[k, 1], scales[k], (first_merge + k) * width_
        for lane in range(width_):
            first, second = means[a + lane], means[b + lane]
            means[node + lane] = p * first + q * second
            out[k * width_ + lane] = scale * (first - second)


@inlined
def spread(tree: Any, shares: Array, transfers: Array, flows: Array, width: int) -> None:
    """The transpose of `contrast`: how flows change if each merge moves some to its first part."""
    width_, first_merge = np.uint64(width), np.uint64(flows.size // width - len(shares))
    for cell in range(flows.size):
        flows[cell] = 0.0
    for back in range(len(shares)):
        k = np.uint64(len(shares) - 1 - back)
        a, b = tree.parts[k, 0] * width_, tree.parts[k, 1] * width_
        p, q, node = shares[k, 0], shares[k, 1], (first_merge + k) * width_
        for lane in range(width_):
            flow, transfer = flows[node + lane], transfers[k * width_ + lane]
            flows[a + lane] += p * flow + transfer
            flows[b + lane] += q * flow - transfer
