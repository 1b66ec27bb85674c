"""The data of a call: its problem, and the loss of each response."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .._model import Loss, Problem
from .._runtime import Array
from ..exceptions import ConvergenceWarning
from .checks import flag, floats, integer, number, require_length, require_non_negative
from .frames import require_same_rows
from .groups import read_feature_groups
from .outcomes import make_losses, missing_outcomes, read_family, read_outcomes
from .survival import missing_lifetimes, survival_loss
from .table import Piece, read_features, read_pieces

BY_ROW = ("sample_weight", "offset", "strata", "folds", "groups")


def read_data(
    X: Any, Y: Any, options: Mapping[str, Any], together: bool = False
) -> tuple[Problem, Array, list[Loss]]:
    """The problem, Y as in `Outcomes`, and a loss for each response or one for all `together`.

    Unless the options say `each`, Y is one response, or joint ones.
    """
    nan_policy, each = options["nan_policy"], options.get("each", False)
    if not isinstance(nan_policy, str) or nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit', not {nan_policy!r}.")
    by_row = {key: options[key] for key in BY_ROW if key in options}
    require_same_rows(X=X, **{"Y" if each else "y": Y}, **by_row)
    family, joint = read_family(options["family"]), flag("joint", options["joint"])
    if joint and each:
        raise ValueError("joint=True makes one model of all responses. Call fit, path or cv.")
    pieces = read_pieces(X, options.get("categories", True))
    weights = row_weights(options["sample_weight"], pieces[0].shape[0])
    if (omit := nan_policy == "omit") and not each:
        find = missing_lifetimes if family.name == "cox" else partial(missing_outcomes, family)
        weights[find(Y, len(weights))] = 0.0
        if not weights.any():
            raise ValueError("y is missing in every row that has weight.")
    if family.name == "cox":
        return _read_survival(pieces, Y, weights, options)
    if options["strata"] is not None or options["ties"] != "efron":
        raise ValueError(f"strata and ties are for family='cox', not {family.name!r}.")
    problem = _read_problem(pieces, weights, options)
    outcomes = read_outcomes(Y, family, weights, each=each, omit=each and omit, joint=joint)
    losses = make_losses(outcomes, options["offset"], weights, problem.centered, together)
    return problem, outcomes.values, losses


def _read_survival(
    pieces: list[Piece], y: Any, weights: Array, options: Mapping[str, Any]
) -> tuple[Problem, Array, list[Loss]]:
    """A constant does not change a Cox model, so its columns are centred as beside an intercept."""
    if options.get("each"):
        raise ValueError("The *_each functions do not take family='cox'. Call fit, path or cv.")
    flag("fit_intercept", options["fit_intercept"])
    if flag("penalize_intercept", options["penalize_intercept"]):
        raise ValueError("A Cox model has no intercept. Drop penalize_intercept.")
    problem = _read_problem(pieces, weights, {**options, "fit_intercept": True})
    loss = survival_loss(y, weights, options["offset"], options["strata"], options["ties"])
    return problem, loss.Y, [loss]


def _read_problem(pieces: list[Piece], weights: Array, options: Mapping[str, Any]) -> Problem:
    intercept = flag("fit_intercept", options["fit_intercept"])
    ones = flag("penalize_intercept", options["penalize_intercept"]) and intercept
    tol = number("tol", options["tol"], 0.0, strict=True)
    sweeps = integer("max_iter", options["max_iter"], 1)
    design, names, encoding = read_features(pieces, weights, ones, options)
    warning = options.get("warning", ConvergenceWarning)  # the estimators have their own
    groups = read_feature_groups(options["feature_groups"], names, design.shape[1] - ones, encoding)
    centered = intercept and not ones
    return Problem(design, weights, centered, ones, tol, sweeps, names, warning, groups, encoding)


def row_weights(value: Any, n: int) -> Array:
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
