"""A task in standard form: the statistics that turn X's columns into weighted, centred ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._designs import reject_columns, reject_tiny_columns
from .._model import Coefs, Penalty, Problem, RowLikelihood, Task
from .._runtime import Array


class Columns(NamedTuple):
    """Solvers see column j as z_j = root * (x_j - origin_j - offset_j).

    `root` is the square root of the row weights. The mean is kept in two parts, a value from the
    column and a small offset, whose sum would lose digits. Without a free intercept both are zero.
    """

    origin: Array
    offset: Array
    norms: Array  # of z
    scales: Array  # the s of `standardize`
    l1: Array  # the penalty's weights
    l2: Array

    @classmethod
    def from_moments(
        cls, problem: Problem, penalty: Penalty, origin: Array, offset: Array, variance: Array
    ) -> Columns:
        """For one task, or with a row for each of several."""
        norms = scales = np.sqrt(np.maximum(variance, 0.0, out=variance), out=variance)
        if not problem.centered:
            norms = np.hypot(scales, origin + offset)
            scales[..., -1] = 1.0
            scales = scales if problem.ones else norms
        if penalty.standardize:
            reject_tiny_columns(origin + offset, scales, problem.names)
        if not problem.centered:
            origin = offset = np.zeros(norms.shape)
        return cls(origin, offset, norms, scales, *penalty.weights(norms, scales))

    def intercepts(self, null_intercepts: Array, coefs: Coefs) -> Array:
        """About `origin`. On centred columns, squared error keeps the null model's intercepts."""
        return null_intercepts - coefs.dot(self.offset)


class StandardForm(NamedTuple):
    """A task with its null model: the one that has no columns.

    Solvers see one *unknown* for each column and output, one output after another. A likelihood's
    free intercepts follow as unknowns too. `columns` and the bounds describe them all.
    """

    task: Task
    columns: Columns
    root: Array
    centered: bool  # each output's residual is orthogonal to `root`
    intercept: Array
    residual: Array  # times `root`, one output after another
    gradient: Array  # its product with each z
    bounds: tuple[Array, Array] | None
    p: int  # the columns of X
    n_coefs: int  # p for each output
    gram: Array = np.empty((0, 0))  # of all the z, where it is known already
    outputs: int = 1
    n_intercepts: int = 0

    def with_outputs(self, residuals: Array, gradients: Array, intercepts: int = 0) -> StandardForm:
        """From the form of one output, given each one's residual and gradient."""
        outputs, columns, bounds = len(residuals), self.columns, self.bounds

        def extended(values: Array, of_intercept: float) -> Array:
            return np.concatenate([*[values] * outputs, [of_intercept] * intercepts])

        # An intercept poses as a column of X, which `gather` overwrites. Having an origin, it is
        # stored in full.
        own = {"origin": 1.0, "offset": 0.0, "norms": 1.0, "scales": 1.0, "l1": 0.0, "l2": 0.0}
        return self._replace(
            columns=Columns(**{name: extended(getattr(columns, name), own[name]) for name in own}),
            residual=(self.root * residuals).ravel(),
            gradient=np.append(gradients, np.zeros(intercepts)),
            bounds=bounds and (extended(bounds[0], -np.inf), extended(bounds[1], np.inf)),
            n_coefs=outputs * self.p,
            outputs=outputs,
            n_intercepts=intercepts,
        )

    def columns_of(self, ids: Array) -> Array:
        """The unknowns' columns of X. An intercept gets any one."""
        return ids % self.p if self.n_intercepts or self.outputs > 1 else ids

    def models(self, unknowns: Coefs) -> tuple[Coefs, Array]:
        """The coefficients, and the intercepts about the columns' origins."""
        coefs, intercepts = unknowns, self.intercept
        if self.n_intercepts:
            coefs = unknowns.first(self.n_coefs)
            intercepts = np.zeros((len(coefs.values), self.outputs))
            used = slice(len(coefs.columns), None)
            intercepts[:, unknowns.columns[used] - self.n_coefs] = unknowns.values[:, 0, used]
        if self.outputs == 1:
            return coefs, self.columns.intercepts(intercepts, coefs)
        coefs = coefs.unstacked(self.outputs)
        intercepts = self.columns.intercepts(intercepts, coefs)
        has_classes = self.task.loss.family.has_classes
        return _centre_classes(coefs, self.task) if has_classes else coefs, intercepts


def standardise(problem: Problem, tasks: Sequence[Task]) -> list[StandardForm]:
    """Measure all tasks in one pass over X, which also finds any value that is not finite.

    Their penalties may differ in `l1_ratio` alone.
    """
    null_models = [task.loss.null_model(task.rows) for task in tasks]
    weights = np.array([task.rows.weights for task in tasks for _ in range(len(task.loss.Y))])
    weighted = weights * np.concatenate([residuals for _, residuals in null_models])
    sums = problem.design.moments(weights, weighted)
    origins, offsets, squares, gradients = sums[:, 0], sums[:, 1], sums[:, 2], sums[:, 3]
    reject_columns(problem.design, squares, problem.names)
    if not problem.centered:
        gradients += origins * weighted.sum(axis=1)[:, None]
    squares -= offsets**2
    every = Columns.from_moments(problem, tasks[0].penalty, origins, offsets, squares)
    forms, k, p = [], 0, problem.design.shape[1]
    for task, (intercept, residuals) in zip(tasks, null_models, strict=True):
        columns, root = Columns(*[field[k] for field in every]), task.rows.root
        null_model = intercept, root * residuals[0], gradients[k]
        form = StandardForm(
            task, columns, root, problem.centered, *null_model, task.penalty.bounds, p, p
        )
        if isinstance(task.loss, RowLikelihood):
            form = _of_likelihood(problem, form, residuals, gradients[k : k + len(residuals)])
        elif len(residuals) > 1:
            form = form.with_outputs(residuals, gradients[k : k + len(residuals)])
        forms.append(form)
        k += len(residuals)
    return forms


def _of_likelihood(
    problem: Problem, form: StandardForm, residuals: Array, gradients: Array
) -> StandardForm:
    """Under changing curvature no centring removes the intercepts, so they become unknowns."""
    outputs, (origin, offset, norms, *_) = len(form.intercept), form.columns
    if problem.design.sparse:  # then sparse columns need no centring at all
        left = offset * (origin == 0)
        form = form._replace(
            columns=form.columns._replace(offset=offset - left, norms=np.hypot(norms, left))
        )
    form = form.with_outputs(residuals, gradients, count := outputs * problem.centered)
    columns, bounds = form.columns, form.bounds
    if outputs > 1:
        # Only differences between classes matter, so the last one's free unknowns stay at zero.
        p, last = form.p, np.zeros(len(columns.l1), bool)
        last[(outputs - 1) * p : outputs * p], last[len(last) - min(count, 1) :] = True, True
        last &= (columns.l1 == 0) & (np.isinf(bounds).all(axis=0) if bounds else True)
        if (free := form.task.free) is not None:  # a class that is held at zero does as well
            last[: free.size] = ~free.ravel() | (
                last[: free.size] & np.tile(free.all(axis=0), outputs)
            )
        columns.l1[last] = columns.l2[last] = np.inf
    return form


def _centre_classes(coefs: Coefs, task: Task) -> Coefs:
    """Of equal optima over classes: free columns sum to zero, and the lasso's have median zero."""
    values, used, classes = coefs.values, coefs.columns, coefs.values.shape[1]
    penalty = task.penalty
    ties = penalty.l1_ratio == 1 and classes % 2 == 0 and not penalty.joint
    if not ties and penalty.factor is None:
        return coefs
    shifts = np.median(values, axis=1) if ties else np.zeros_like(values[:, 0])
    if penalty.groups is not None and classes > 2:  # a group's optimum is unique
        shifts *= np.bincount(penalty.groups)[penalty.groups[used]] == 1
    if penalty.factor is not None:
        shifts = np.where(penalty.factor[used] == 0, values.mean(axis=1), shifts)
    if task.free is not None:
        shifts *= task.free[:, used].all(axis=0)
    lower, upper = (end[used] for end in penalty.bounds) if penalty.bounds else (-np.inf, np.inf)
    shifts = np.clip(shifts, values.max(axis=1) - upper, values.min(axis=1) - lower)
    return Coefs(used, np.clip(values - shifts[:, None], lower, upper), coefs.width)
