"""The data of a call: its problem, and the loss of each response."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._model import Loss, Problem, Responses, Rows, SquaredError
from .._runtime import Array
from ..exceptions import ConvergenceWarning
from .checks import flag, floats, integer, number, require_length, require_non_negative, responses
from .frames import real_values, require_same_rows
from .matrix import as_design


def read_data(
    X: Any, Y: Any, options: Mapping[str, Any], joint: bool = False
) -> tuple[Problem, Array, list[Loss]]:
    """The problem, Y with one response a row, and a loss for each response or one `joint` loss.

    Without a `nan_policy` among the options, Y is one response.
    """
    nan_policy = options.get("nan_policy")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit', not {nan_policy!r}.")
    name = "Y" if nan_policy else "y"
    by_row = {key: options[key] for key in ("sample_weight", "folds", "groups") if key in options}
    require_same_rows(X=X, **{name: Y}, **by_row)
    problem = _read_problem(X, options)
    if Y is None:
        raise TypeError(f"{name} is None. Pass one response for each row of X.")
    Y = responses(name, real_values(name, Y), len(problem.weights), nan_policy == "omit")
    if nan_policy is None and len(Y) > 1:
        raise ValueError(f"y has {len(Y):,} columns. Use fit_each, path_each or cv_each.")
    if nan_policy == "omit":
        return problem, Y, _losses_where_present(problem, Y)
    loss = _joint_loss(problem, Y)
    return problem, Y, [loss] if joint or len(Y) == 1 else loss.separated()


def _joint_loss(problem: Problem, Y: Array, present: Array | None = None) -> Loss:
    """One loss with an output for each response, on the rows that are `present`."""
    rows = Rows(problem.weights, None if present is None or present.all() else present.astype(int))
    return SquaredError(Responses(Y, rows, problem.centered), slice(0, len(Y)))


def _losses_where_present(problem: Problem, Y: Array) -> list[Loss]:
    """A loss for each response, on the rows where it is not missing."""
    alike: dict[bytes, list[int]] = {}
    for index, gaps in enumerate(missing := np.isnan(Y)):
        if not problem.weights[~gaps].any():
            raise ValueError(f"Y's column {index} is missing in every row that has weight.")
        alike.setdefault(gaps.tobytes(), []).append(index)
    losses: dict[int, Loss] = {}
    for indices in alike.values():
        some, present = Y[indices], ~missing[indices[0]]
        filled = np.where(present, some, some[:, [present.argmax()]])
        losses.update(zip(indices, _joint_loss(problem, filled, present).separated(), strict=True))
    return [losses[index] for index in range(len(Y))]


def _read_problem(X: Any, options: Mapping[str, Any]) -> Problem:
    intercept = flag("fit_intercept", options["fit_intercept"])
    ones = flag("penalize_intercept", options["penalize_intercept"]) and intercept
    design, names = as_design(X, ones)
    weights = _row_weights(options["sample_weight"], design.shape[0])
    tol = number("tol", options["tol"], 0.0, strict=True)
    sweeps = integer("max_iter", options["max_iter"], 1)
    warning = options.get("warning", ConvergenceWarning)  # the estimators have their own
    return Problem(design, weights, intercept and not ones, ones, tol, sweeps, names, warning)


def _row_weights(value: Any, n: int) -> Array:
    """The weights, scaled to a largest of 1 so that their sum cannot overflow."""
    if value is None:
        return np.ones(n)
    weights = floats("sample_weight", value)
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape[1:] not in ((), (1,)):
        raise ValueError(f"sample_weight has shape {weights.shape}. Pass one weight for each row.")
    require_length("sample_weight", len(weights), n, "rows")
    require_non_negative("sample_weight", weights)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row. Give some row a positive weight.")
    return weights.ravel() / weights.max()
