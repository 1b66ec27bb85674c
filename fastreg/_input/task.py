"""The options that make up a task: its penalty, and its grid of lam."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._model import Grid, Loss, Penalty, Problem, Rows, Task
from .._runtime import Array, require_memory
from .checks import flag, floats, integer, number, require, require_non_negative
from .columns import per_column
from .groups import penalised_groups

# Floats that each model of a path takes before its coefficients, schedule and results included.
FLOATS_PER_MODEL = 40
MAX_LAMS = 1_000_000


def read_penalty(problem: Problem, options: Mapping[str, Any]) -> Penalty:
    factor, bounds = options["penalty_factor"], options["bounds"]
    l1_ratio = number("l1_ratio", options["l1_ratio"], 0.0, 1.0)
    standardize = flag("standardize", options["standardize"])
    if factor is not None:
        factor = np.append(per_column("penalty_factor", factor, problem, 1.0), [1.0] * problem.ones)
        require("penalty_factor", factor, factor >= 0, "must be >= 0")
    if (positive := options.get("positive", False)) or bounds is not None:
        bounds = _bounds(problem, bounds, positive)
    if (joint := options["joint"]) and bounds and options["family"] in ("gaussian", "multinomial"):
        raise ValueError(
            "With joint=True a column's coefficients are a group, so it takes no bounds."
        )
    groups = penalised_groups(problem, factor, bounds)
    return Penalty(l1_ratio, standardize, factor, bounds, groups, bool(joint))


def read_penalties(problem: Problem, options: Mapping[str, Any]) -> list[Penalty]:
    """One penalty for each value of `l1_ratio`."""
    ratios = floats("l1_ratio", options["l1_ratio"]).ravel()
    if not ratios.size:
        raise ValueError("l1_ratio is empty. Pass at least one value from 0 to 1.")
    first = read_penalty(problem, {**options, "l1_ratio": ratios[0]})
    return [first._replace(l1_ratio=number("l1_ratio", ratio, 0.0, 1.0)) for ratio in ratios]


def read_relax(value: Any) -> float:
    if value is True or value is np.True_:
        raise TypeError("relax=True is for cv, which tries five values. Pass a share from 0 to 1.")
    return number("relax", value, 0.0, 1.0)


def refit_shares(shares: Sequence[float]) -> tuple[float, ...]:
    return tuple(share for share in shares if share)


def read_relaxes(value: Any) -> list[float]:
    """The distinct shares that `cv` is to try, rising."""
    if value is True or value is np.True_:
        return [0.0, 0.25, 0.5, 0.75, 1.0]
    if not (shares := floats("relax", value).ravel().tolist()):
        raise ValueError("relax is empty. Pass at least one value from 0 to 1.")
    return sorted(set(map(read_relax, shares)))


def _bounds(problem: Problem, bounds: Any, positive: bool) -> tuple[Array, Array] | None:
    """`positive`, a parameter of the estimators, takes the place of the lower end."""
    bounds = (None, None) if bounds is None else bounds
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise TypeError("bounds must be a pair (lower, upper), such as (0, numpy.inf).")
    lower, upper = 0.0 if positive else bounds[0], bounds[1]
    lower = per_column("bounds' lower end", lower, problem, -np.inf)
    upper = per_column("bounds' upper end", upper, problem, np.inf)
    require("bounds' lower end", lower, lower <= 0, "must be <= 0, so that the bounds contain 0")
    require("bounds' upper end", upper, upper >= 0, "must be >= 0, so that the bounds contain 0")
    if lower.max() == -np.inf and upper.min() == np.inf:
        return None
    return np.append(lower, [-np.inf] * problem.ones), np.append(upper, [np.inf] * problem.ones)


def _require_few(count: int) -> int:
    if count > MAX_LAMS:
        advice = f"A path may have up to {MAX_LAMS:,}."
        require_memory(count * FLOATS_PER_MODEL, f"A path of {count:,} values of lam", advice)
        raise ValueError(f"{count:,} values of lam are too many. {advice}")
    return count


def read_lams(lams: Any, name: str = "lams") -> Array | None:
    if lams is None:
        return None
    _require_few(len(lams) if isinstance(lams, list | tuple | range) else int(np.size(lams)))
    values = np.atleast_1d(floats(name, lams))
    if values.ndim > 1 or not values.size:
        raise ValueError(f"{name} has shape {values.shape}. Pass a sequence of one or more values.")
    require_non_negative(name, values)
    return values


def path_task(
    problem: Problem,
    loss: Loss,
    penalty: Penalty,
    lams: Array | None,
    options: Mapping[str, Any],
    relax: Sequence[float] = (),
    rows: Rows | None = None,
) -> Task:
    """The task of a path on these rows or all, with `lams` or else an automatic grid."""
    count = _require_few(integer("n_lams", options["n_lams"], 1))
    rows, ratio, limit = rows or loss.rows, options["lam_min_ratio"], options["max_nonzero"]
    ratio = None if ratio is None else number("lam_min_ratio", ratio, 0.0, 1.0, strict=True)
    limit = None if limit is None else integer("max_nonzero", limit, 0)
    if lams is None:
        columns = len(penalty.included(problem.design.shape[1])) - problem.ones
        grid = Grid(None, count, ratio, 1e-2 if rows.size < columns else 1e-4)
    else:
        grid = Grid(lams if (lams[1:] < lams[:-1]).all() else np.unique(lams)[::-1].copy())
    needs_dof = options.get("dof", True)
    return Task(loss, rows, penalty, grid, limit, needs_dof=needs_dof, relax=refit_shares(relax))
