"""The path algorithm. Many tasks advance together, so that each pass over X serves them all."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..._designs import Store, store_for
from ..._model import Problem, Solution
from ..._runtime import Array, parallel_map, split
from ..standard_form import StandardForm
from .grouped import GroupedPath
from .pace import work_of_path
from .state import PathState

# Above this share of unscreened columns, one more pass over X is cheaper than reading each.
MANY_UNSCREENED = 0.15
# Products held at once while they are checked.
PRODUCT_ENTRIES = 1 << 21


def follow_paths(problem: Problem, forms: Sequence[StandardForm]) -> list[Solution]:
    return finish_paths(*start_paths(problem, forms))


def finish_paths(paths: list[PathState], store: Store, center: Array) -> list[Solution]:
    while going := [path for path in paths if not path.finished]:
        working_sets = [path.choose_working_set() for path in going]
        store.fetch(working_sets)
        work = work_of_path(store.design.shape[0] * sum(map(len, working_sets)), len(going[0].lams))
        parallel_map(lambda path: path.solve_batch(store), going, work)
        if partial := [path for path in going if not path.has_all_columns]:
            _check_other_columns(partial, store, center)
        for path in going:
            path.accept()
    return [path.solution() for path in paths]


def start_paths(
    problem: Problem, forms: Sequence[StandardForm]
) -> tuple[list[PathState], Store, Array]:
    """Paths that know their grids, the columns that they read, and the center of their passes."""
    store, columns = store_for(problem.design), forms[0].columns
    center = problem.design.center_near((columns.origin + columns.offset)[: forms[0].p])
    paths = [_state_of(problem, form, center) for form in forms]
    # A path starts from the residual of its unpenalised columns, where there are any.
    if fitted := [path for path in paths if path.has_unpenalised_columns]:
        store.fetch([path.choose_unpenalised() for path in fitted])
        vectors = [path.fit_unpenalised(store) for path in fitted]
        for path, gradient in zip(fitted, _multiply_x(store, vectors, center), strict=True):
            path.start_from_fit(gradient)
    for path in paths:
        path.plan()
    return paths, store, center


def _state_of(problem: Problem, form: StandardForm, center: Array) -> PathState:
    owners = form.task.penalty.owners(form.p, form.outputs, form.n_intercepts)
    if owners is None:
        return PathState(problem, form, center)
    return GroupedPath(problem, form, center, owners)


def _multiply_x(
    store: Store, vectors: list[Array], center: Array, columns: slice = slice(None)
) -> list[Array]:
    """Each path's products with a range of columns, from one pass over them."""
    products = store.design.products(np.concatenate(vectors), columns, center[columns])
    ends = itertools.accumulate(map(len, vectors), initial=0)
    return [products[start:stop] for start, stop in itertools.pairwise(ends)]


def _check_other_columns(paths: list[PathState], store: Store, center: Array) -> None:
    """Screen them, and multiply those left in doubt by every dual point of the batch."""
    n, p = store.design.shape
    at_anchors = _multiply_x(store, [path.anchors for path in paths], center)
    doubtful = zip(paths, at_anchors, strict=True)
    if not (unscreened := {path: ids for path, own in doubtful if (ids := path.screen(own)).size}):
        return
    most = p if store.design.sparse else MANY_UNSCREENED * p
    few = [path for path, columns in unscreened.items() if len(columns) <= most]
    many = [path for path, columns in unscreened.items() if len(columns) > most]

    def check_one_by_one(path: PathState) -> None:
        ids, vectors = unscreened[path], path.vectors
        for part in split(len(ids), 1 + len(ids) * len(vectors) // PRODUCT_ENTRIES):
            products = store.local.products(vectors, store.slots(ids[part]), center[ids[part]])
            path.check_exactly(products, ids[part])

    store.fetch([unscreened[path] for path in few])
    parallel_map(check_one_by_one, few, 20 * n * sum(len(unscreened[path]) for path in few))
    if vectors := [path.vectors for path in many]:
        for part in split(p, 1 + p * sum(map(len, vectors)) // PRODUCT_ENTRIES):
            each = _multiply_x(store, vectors, center, part)
            for path, products in zip(many, each, strict=True):
                path.check_exactly(products, np.arange(part.start, part.stop))
