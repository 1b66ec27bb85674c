"""The loss of the Cox model. Its saturated value is taken off, so that it is never negative."""

from typing import Literal, NamedTuple

import numpy as np

from .._designs import Design
from .._kernels import cox, risk_tree
from .._kernels.cox import CoxPoint
from .._kernels.jit import exposed
from .._kernels.likelihood import STATE
from .._kernels.losses import evaluate_point
from .._runtime import Array
from . import risk_sets
from .families import FAMILIES
from .likelihood import Derivatives, Likelihood, NullModel
from .risk_sets import Lifetimes, RiskSets
from .rows import ByRows, Rows
from .solution import Solution

Ties = Literal["efron", "breslow"]
contrast, spread = exposed(risk_tree.contrast), exposed(risk_tree.spread)

# The work of taking a column through one merge of the tree, in multiply-adds.
MERGE_COST = 8.0
# A curvature under this comes from the tree's least share alone.
FLAT = 1e-100


class Evaluated(NamedTuple):
    deviances: Array
    log_hazards: Array  # (models, risk sets), of a row whose link is zero


class PartialLikelihood(Likelihood):
    family, has_intercepts = FAMILIES["cox"], False

    def __init__(self, lifetimes: Lifetimes, ties: Ties, rows: Rows, offset: Array | None) -> None:
        super().__init__()
        self.lifetimes, self.ties, self.rows, self.offset = lifetimes, ties, rows, offset
        self.Y, self.given, self.baselines = (
            1.0 * lifetimes.events[None],
            lifetimes.table,
            np.zeros(1),
        )
        self._trees = ByRows[risk_tree.RiskTree]()

    def risk_sets(self, rows: Rows) -> RiskSets:
        sets = self.lifetimes.risk_sets(rows.weights.nonzero()[0])
        if not sets.n_sets:
            raise ValueError(
                f"{self._naming(rows)} has no event with weight, so there is no finite optimum "
                "and nothing to score. "
                "Pass 1 or True for an event, and 0 or False for a censored row."
            )
        return sets

    def point(self, rows: Rows) -> CoxPoint:
        return self._point(rows, self._trees.get(rows, self._tree))

    def derivatives(self, rows: Rows, predictors: Array) -> Derivatives:
        point, scale = self._point_at(rows, predictors[:, 0]), rows.inverse_root[:, None]
        curvatures = merge_curvatures(point)

        def times_hessian(moves: Array) -> Array:
            transfers, width = contrasts(point, curvatures, moves), moves.shape[1]
            flows = np.empty((len(point.flows), width))
            spread(point.tree, point.shares, transfers.ravel(), flows.ravel(), width)
            return flows[: len(scale)] * scale**2

        residuals = point.residual[:, None] * scale
        return Derivatives(residuals, times_hessian, curvatures.sum(), np.zeros((1, 1)))

    def mean_deviances(self, rows: Rows, predictors: Array) -> Array:
        return self._evaluate(rows, predictors, with_hazards=False).deviances

    def evaluate(
        self, rows: Rows, design: Design, models: Solution, with_hazards: bool
    ) -> Evaluated:
        parts = [
            self._evaluate(rows, some, with_hazards) for some in models.predictors_in_parts(design)
        ]
        return Evaluated(*map(np.concatenate, zip(*parts, strict=True)))

    def _evaluate(self, rows: Rows, predictors: Array, with_hazards: bool) -> Evaluated:
        point, models, heaviest = self.point(rows), predictors.shape[1], rows.weights.argmax()
        deviances = np.empty(models)
        log_hazards = np.empty((models, (point.tree.sets[-1] + 1) * with_hazards))
        cox.evaluate_models(
            point, np.add(predictors[..., 0].T, point.offset, order="C"), deviances, log_hazards
        )
        log_hazards -= np.log(rows.weights[heaviest])
        return Evaluated(
            deviances, log_hazards - (0 if self.offset is None else self.offset[0, heaviest])
        )

    def _fit_null(self, rows: Rows) -> NullModel:
        state = self._point_at(rows, np.zeros(1)).state
        if state["curvature"] > FLAT:
            return NullModel(np.zeros(1), state["deviance"], state["curvature"].item())
        if rows is self.rows:
            raise ValueError(
                "No event has another row at risk beside it, so there is nothing to fit. "
                "Check the times, and that a stratum has more than one row."
            )
        return NullModel(np.zeros(1), np.zeros(1), 1.0)  # any scale will do

    def _point_at(self, rows: Rows, predictors: Array) -> CoxPoint:
        point = self.point(rows)
        np.add(point.offset, predictors, out=point.predictors)
        evaluate_point(point)
        return point

    def _point(self, rows: Rows, tree: risk_tree.RiskTree) -> CoxPoint:
        """Its offset is zero in the heaviest row."""
        (n,), merges, state = rows.weights.shape, len(tree.parts), np.zeros(1, STATE)
        state["column_cost"], offset = MERGE_COST * merges, _log_weights(rows)
        if self.offset is not None:
            offset += (self.offset[0] - self.offset[0, rows.weights.argmax()]) * (rows.weights > 0)
        return CoxPoint(
            state, rows.root, rows.inverse_root, self.Y[0], offset, np.empty(n), np.empty(n), tree,
            np.empty((n + 1 + merges, 2)), np.empty((merges, 2)), np.empty(n + 1 + merges),
            np.empty((merges, 2)),
        )  # fmt: skip

    def _tree(self, rows: Rows) -> risk_tree.RiskTree:
        copies = np.ones(len(rows.weights)) if rows.counts is None else rows.counts
        efron = copies if self.ties == "efron" else None
        tree, tied = risk_sets.risk_tree(self.risk_sets(rows), rows.weights, efron)
        if tied.size:  # a perfect fit shares tied events by their weights, which the tree adds up
            point = self._point(rows, tree)
            point.predictors[:] = _log_weights(rows)
            evaluate_point(point)
            masses, levels = np.moveaxis(point.risks[tree.parts[tied]], 2, 0)
            tree.saturated[tied] = masses * np.exp(levels) * rows.weights.max()
        return tree


def _log_weights(rows: Rows) -> Array:
    return np.log(np.where(rows.weights > 0, rows.weights / rows.weights.max(), 1.0))


def merge_curvatures(point: CoxPoint) -> Array:
    return point.flows[-len(point.shares) :] * point.shares[:, 0] * point.shares[:, 1]


def contrasts(point: CoxPoint, scales: Array, vectors: Array) -> Array:
    """For each merge and column of `vectors`, the difference of its parts' means times a scale."""
    (n, width), nodes = vectors.shape, len(point.flows)
    means, out = np.zeros((nodes, width)), np.empty((len(scales), width))
    means[:n] = vectors
    contrast(point.tree, point.shares, scales, means.ravel(), out.ravel(), width)
    return out
