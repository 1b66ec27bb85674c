"""Cox's partial likelihood on a `risk_tree`, with the functions that `losses` asks of any loss.

A dual point is another flow of the same events. The loss's term of the duality gap is at most the
relative entropy of that flow's shares to the model's, summed over the merges. For the saturated
flow, that sum is the loss.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .elementary import relative_entropy
from .gap import EPS
from .jit import helper, inlined, kernel
from .risk_tree import RiskTree, add_risks, contrast, spread
from .scalars import larger, smaller

# Columns that go through the tree together.
LANES = 16


class CoxPoint(NamedTuple):
    state: Array  # this and the next six are as in a `LossPoint`; y is 1 for an event
    root: Array
    inverse_root: Array
    y: Array
    offset: Array  # with the logarithm of the weights
    predictors: Array
    residual: Array
    tree: RiskTree
    risks: Array
    shares: Array
    flows: Array  # through each node
    dual_flows: Array  # to each merge's parts


class CoxHessian(NamedTuple):
    shares: Array
    curvatures: Array  # each merge's F p q, over their sum
    by_node: Array  # room for LANES values a node, and a merge
    by_merge: Array


@helper
def evaluate(point: Any, predictors: Array) -> None:
    state, tree, flows, shares = point.state[0], point.tree, point.flows, point.shares
    n, first_term = predictors.size, len(shares) - tree.sets.size
    state.clipped = add_risks(tree, predictors, point.risks, shares)
    for node in range(flows.size):
        flows[node] = tree.saturated[node - n - 1, 1] if node > n + first_term else 0.0
    total = square = 0.0
    for back in range(len(shares)):
        k = np.uint64(len(shares) - 1 - back)
        flow = flows[np.uint64(flows.size - 1 - back)]
        flows[tree.parts[k, 0]] += flow * shares[k, 0]
        flows[tree.parts[k, 1]] += flow * shares[k, 1]
        total += flow * shares[k, 0] * shares[k, 1]
    for i in range(n):
        expected = flows[i] * point.inverse_root[i]
        point.residual[i] = point.root[i] * point.y[i] - expected
        # The residual's own rounding, and about its change when the predictor is rounded, over EPS.
        sensitivity = expected + abs(point.residual[i] * predictors[i])
        square += sensitivity * sensitivity
    state.noise, state.curvature = 4.0 * EPS * math.sqrt(square), total


@helper
def entropy_of_flow(point: Any, flows: Array) -> float:
    total, slack = 0.0, EPS / point.y.size
    for k in range(len(flows)):
        first, second, p, q = flows[k, 0], flows[k, 1], point.shares[k, 0], point.shares[k, 1]
        if first != 0.0 or second != 0.0:
            through, excess = larger(first + second, 1e-150), first * q - second * p
            total += relative_entropy(through * p, excess, slack + 8.0 * EPS * abs(excess))
            total += relative_entropy(through * q, -excess, slack + 8.0 * EPS * abs(excess))
    return total


@helper
def divergence(point: Any, dual: Array, times: float) -> float:
    """`dual` is not read: the dual point is the flow that `move_dual` last stored.

    Its multiples get the bound that convexity gives.
    """
    total = times * entropy_of_flow(point, point.dual_flows) if times > 0.0 else 0.0
    if times < 1.0:
        loss = entropy_of_flow(point, point.tree.saturated) + point.state[0].clipped
        total += (1.0 - times) * loss
    return total


@helper
def move_dual(point: Any, shares: Array, transfers: Array, changes: Array, out: Array) -> None:
    """Make the present flow, with these transfers spread by these shares, the dual point."""
    first_merge = point.y.size + 1
    spread(point.tree, shares, transfers, changes, 1)
    for k in range(len(shares)):
        flow, change = point.flows[np.uint64(first_merge + k)], changes[np.uint64(first_merge + k)]
        point.dual_flows[k, 0] = flow * point.shares[k, 0] + change * shares[k, 0] + transfers[k]
        point.dual_flows[k, 1] = flow * point.shares[k, 1] + change * shares[k, 1] - transfers[k]
    for i in range(out.size):
        out[i] = point.residual[i] - changes[i] * point.inverse_root[i]


@helper
def take_curvature(point: Any, hessian: Any) -> None:
    shares, flows = point.shares, point.flows[point.y.size + 1 :]
    inverse = 1.0 / point.state[0].curvature
    fortran("dcopy", (shares.size, shares, 1, hessian.shares, 1))
    for k in range(len(shares)):
        hessian.curvatures[k] = inverse * flows[k] * shares[k, 0] * shares[k, 1]


@helper
def linearised_residual(point: Any, hessian: Any, move: Array, out: Array) -> None:
    values, scale = hessian.by_node[: point.flows.size], -point.state[0].curvature
    for i in range(move.size):
        values[i] = scale * move[i] * point.inverse_root[i]
    values[move.size] = 0.0
    contrast(point.tree, hessian.shares, hessian.curvatures, values, hessian.by_merge, 1)
    move_dual(point, hessian.shares, hessian.by_merge, values, out)


@inlined
def row_of(block: Any, c: Any, entry: int) -> Any:
    return entry if c.length == block.root.size else np.int64(block.rows[c.start + entry])


@helper
def times_hessian(point: Any, hessian: Any, block: Any, columns: Array) -> None:
    """Leave H z in `by_node` for these few columns. H ignores constants, and so their offsets."""
    n, width, inverse_root = point.y.size, columns.size, point.inverse_root
    values = hessian.by_node[: width * point.flows.size]
    dense = block.rows.size == 0
    for cell in range(np.uint64(width * n if dense else 0), np.uint64(width * (n + 1))):
        values[cell] = 0.0
    source = block.values[columns[0].start :]
    for i in range(n if dense else 0):
        for lane in range(width):
            values[np.uint64(i * width + lane)] = source[np.uint64(lane * n + i)] * inverse_root[i]
    for lane in range(0 if dense else width):
        c = columns[lane]
        for entry in range(c.length):
            i = row_of(block, c, entry)
            values[i * width + lane] = block.values[c.start + entry] * inverse_root[i]
    contrast(point.tree, hessian.shares, hessian.curvatures, values, hessian.by_merge, width)
    spread(point.tree, hessian.shares, hessian.by_merge, values, width)
    for i in range(n):
        for cell in range(np.uint64(i * width), np.uint64(i * width + width)):
            values[cell] *= inverse_root[i]


@helper
def grow_hessian(
    point: Any, hessian: Any, block: Any, rows: Any, active: Any, old: int, new: int
) -> None:
    n, gram, curved = point.y.size, active.gram, hessian.by_node
    for first in range(old, new, LANES):
        last = smaller(first + LANES, new)
        width, corner, stride = last - first, (gram, 0, first), gram.shape[1]
        times_hessian(point, hessian, block, active.columns[first:last])
        if block.rows.size == 0:
            values = block.values
            fortran(
                "dgemm NN", (width, last, n, 1.0, curved, width, values, n, 0.0, corner, stride)
            )
        for k in range(last if block.rows.size else 0):
            sparse_products(block, active.columns[k], curved, gram[k, first:last])
        for j in range(first, last):
            for k in range(j):
                gram[j, k] = gram[k, j]


@helper
def sparse_products(block: Any, c: Any, vectors: Array, out: Array) -> None:
    for lane in range(out.size):
        out[lane] = 0.0
    for entry in range(c.length):
        value, own = block.values[c.start + entry], vectors[row_of(block, c, entry) * out.size :]
        for lane in range(out.size):
            out[lane] += value * own[lane]


@kernel
def evaluate_models(point: Any, predictors: Array, deviances: Array, log_hazards: Array) -> None:
    """Each model's deviance and, unless `log_hazards` is empty, its hazard at each risk set."""
    tree, risks = point.tree, point.risks
    for model in range(len(predictors)):
        point.state[0].clipped = add_risks(tree, predictors[model], risks, point.shares)
        deviances[model] = 2.0 * divergence(point, point.residual, 0.0)
        total, count = 0.0, tree.sets.size if log_hazards.size else 0
        for term in range(count):
            total += tree.saturated[term - count, 1] / risks[term - count, 0]
            if term == count - 1 or tree.sets[term + 1] != tree.sets[term]:
                log_hazards[model, tree.sets[term]] = math.log(total) - risks[term - count, 1]
                total = 0.0
