"""What the solvers ask of a likelihood, with the code for each kind: a sum over rows, or Cox's."""

from typing import Any, NamedTuple

from .._runtime import Array
from . import cox, hessian, likelihood
from .jit import by_class, kernel

Point = likelihood.LossPoint | cox.CoxPoint


class FrozenLoss(NamedTuple):
    """A point, and the Hessian of an earlier one over its mean curvature."""

    point: Point
    hessian: hessian.RowHessian | cox.CoxHessian
    move: Array  # minus the last step's change of the predictors, times the weights' root
    trial: Array  # predictors along that step
    start: Array  # the active coefficients before it


def _either(of_rows: Any, of_cox: Any) -> Any:
    return by_class({likelihood.LossPoint: of_rows, cox.CoxPoint: of_cox})


# (point, predictors): set the residual there, with its noise and the mean curvature.
evaluate = _either(likelihood.evaluate, cox.evaluate)
# (point, dual, times): the loss's term of the gap at times * dual. At zero it is the loss itself.
divergence = _either(likelihood.divergence, cox.divergence)
# (point, hessian): freeze the Hessian at the point.
take_curvature = _either(hessian.take_curvature, cox.take_curvature)
# (point, hessian, block, rows, active, old, new): add those rows and columns to the Gram matrix.
grow_hessian = _either(hessian.grow_hessian, cox.grow_hessian)
# (point, hessian, move, out): the residual after the move, as the frozen Hessian predicts it.
linearised_residual = _either(hessian.linearised_residual, cox.linearised_residual)


@kernel
def evaluate_point(point: Any) -> float:
    """At its own predictors. Returns the deviance."""
    evaluate(point, point.predictors)
    point.state[0].deviance = 2.0 * divergence(point, point.residual, 0.0)
    return point.state[0].deviance


@kernel
def divergence_of(point: Any, dual: Array, times: float) -> float:
    return divergence(point, dual, times)
