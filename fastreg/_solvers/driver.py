"""The path driver: many tasks advance together, and each sweep of X serves them all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._designs.store import ColumnStore
from .._grid import Grid
from .._kernels.active_set import EXACT_SUPPORT
from .._problem import Problem, Solution, joined
from .._runtime import parallel_map, split
from .._types import Array
from .target import Target
from .walker import Walker

# Above this share of suspects, one more sweep of X is cheaper than reading them one by one.
MANY_SUSPECTS = 0.15
# Products held at once while suspects are inspected.
PRODUCT_ENTRIES = 1 << 21
# A sparse path is cut in two from this size of X and length of grid on. The late steps cost the
# most, so the first section has this share of them.
SECTIONED_ENTRIES, SECTIONED_STEPS, FIRST_SECTION = 100_000, 32, 0.85


def fix_grids(problem: Problem, targets: Sequence[Target]) -> None:
    """Fix the targets' automatic grids, so that other tasks can follow them on other threads."""
    _start(problem, targets)


def follow_paths(problem: Problem, targets: Sequence[Target]) -> list[Solution]:
    walkers, store, center = _start(problem, targets)
    while active := [walker for walker in walkers if not walker.finished]:
        store.fetch([walker.choose() for walker in active])
        work = 100 * store.design.shape[0] * sum(len(walker.candidates) for walker in active)
        solved = parallel_map(lambda walker: walker.solve(store), active, work)
        anchors = {w: a for w, a in zip(active, solved, strict=True) if a is not None}
        _certify(anchors, store, center)
        for walker in active:
            walker.accept()
    return [walker.ledger.solution() for walker in walkers]


def follow_in_sections(problem: Problem, target: Target) -> Solution:
    """Solve the two ends of one sparse path on two threads.

    That pays for descent, which keeps no factor and so can start far down the path. One thread
    takes the same two sections, because descent's answers depend, within `tol`, on where it starts.
    """
    task, design = target.task, problem.design
    large = min(design.shape) > EXACT_SUPPORT and design.entries > SECTIONED_ENTRIES
    long = len(task.grid) >= SECTIONED_STEPS and task.max_nonzero is None
    if not (large and long):
        return follow_paths(problem, [target])[0]
    if task.grid.lams is None:
        fix_grids(problem, [target])
    assert task.grid.lams is not None
    sections = np.split(task.grid.lams, [int(FIRST_SECTION * len(task.grid))])
    parts = [[target._replace(task=replace(task, grid=Grid(lams)))] for lams in sections]
    solved = parallel_map(lambda part: follow_paths(problem, part)[0], parts, np.inf)
    return joined(solved)


def _sweep(store: ColumnStore, vectors: list[Array], columns: slice, center: Array) -> list[Array]:
    """Each task's products with a range of columns, from one pass over them."""
    if len(vectors) == 1:
        return [store.design.products(vectors[0], columns, center[columns])]
    products = store.design.products(np.vstack(vectors), columns, center[columns])
    return np.split(products, np.cumsum([len(part) for part in vectors[:-1]]))


def _start(problem: Problem, targets: Sequence[Target]) -> tuple[list[Walker], ColumnStore, Array]:
    """Fit the unpenalised columns, where there are any: the paths start from their residual."""
    design, store = problem.design, ColumnStore(problem.design)
    center = np.broadcast_to(0.0, design.shape[1]) if design.sparse else targets[0].columns.mean
    walkers = [Walker(problem, target, center) for target in targets]
    starts = {walker: (walker.target.y, walker.target.columns.gradient) for walker in walkers}
    if fitted := [walker for walker in walkers if walker.unpenalised.size]:
        store.fetch([walker.unpenalised for walker in fitted])
        residuals = [walker.fit_unpenalised(store) for walker in fitted]
        vectors = [w.target.root[None] * r for w, r in zip(fitted, residuals, strict=True)]
        gradients = _sweep(store, vectors, slice(None), center)
        starts |= {w: (r, g[0]) for w, r, g in zip(fitted, residuals, gradients, strict=True)}
    for walker, (residual, gradient) in starts.items():
        walker.plan(residual, gradient)
    return walkers, store, center


def _certify(anchors: dict[Walker, Array], store: ColumnStore, center: Array) -> None:
    """Sweep the anchors, then take exact products wherever their bounds prove nothing."""
    if not anchors:
        return
    n, p = store.design.shape
    few, many = {}, []
    swept = _sweep(store, list(anchors.values()), slice(None), center)
    for walker, products in zip(anchors, swept, strict=True):
        suspects = walker.certifier.screen(products, walker.candidates)
        if not walker.binding:
            continue
        if len(suspects) > MANY_SUSPECTS * p and not store.design.sparse:
            many.append(walker.certifier)
        elif suspects.size:
            few[walker] = suspects

    def inspect(walker: Walker) -> None:
        suspects, vectors = few[walker], walker.certifier.vectors
        for part in split(len(suspects), 1 + len(suspects) * len(vectors) // PRODUCT_ENTRIES):
            columns = suspects[part]
            products = store.local.products(vectors, store.slots(columns), center[columns])
            walker.certifier.inspect(products, columns)

    store.fetch(list(few.values()))
    parallel_map(inspect, list(few), 20 * n * sum(map(len, few.values())))
    if many:
        vectors = [certifier.vectors for certifier in many]
        for columns in split(p, 1 + p * sum(map(len, vectors)) // PRODUCT_ENTRIES):
            swept = _sweep(store, vectors, columns, center)
            for certifier, products in zip(many, swept, strict=True):
                certifier.inspect(products, columns)
