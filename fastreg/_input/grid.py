"""The options that make up the grid of lam."""

from typing import Any

import numpy as np

from .._model import Grid, Penalty, Problem, Rows
from .._runtime import Array, require_memory
from .checks import floats, integer, number, require_non_negative

# Floats that each model of a path takes before its coefficients, schedule and results included.
FLOATS_PER_MODEL = 40
MAX_LAMS = 1_000_000


def _require_few(count: int) -> int:
    if count > MAX_LAMS:
        advice = f"A path may have up to {MAX_LAMS:,}."
        require_memory(count * FLOATS_PER_MODEL, f"A path of {count:,} values of lam", advice)
        raise ValueError(f"{count:,} values of lam are too many. {advice}")
    return count


def given_lams(lams: Any, name: str = "lams") -> Array | None:
    if lams is None:
        return None
    _require_few(len(lams) if isinstance(lams, list | tuple | range) else int(np.size(lams)))
    values = np.atleast_1d(floats(name, lams))
    if values.ndim > 1 or not values.size:
        raise ValueError(f"{name} has shape {values.shape}. Pass a sequence of one or more values.")
    require_non_negative(name, values)
    return values


def read_grid(
    problem: Problem, rows: Rows, penalty: Penalty, lams: Array | None, count: Any, ratio: Any
) -> Grid:
    count = _require_few(integer("n_lams", count, 1))
    ratio = None if ratio is None else number("lam_min_ratio", ratio, 0.0, 1.0, strict=True)
    if lams is not None:
        falling = (lams[1:] < lams[:-1]).all()
        return Grid(lams if falling else np.unique(lams)[::-1].copy())
    columns = len(penalty.included(problem.design.shape[1])) - problem.ones
    return Grid(None, count, ratio, 1e-2 if rows.size < columns else 1e-4)


def size_limit(max_nonzero: Any) -> int | None:
    return None if max_nonzero is None else integer("max_nonzero", max_nonzero, 0)
