"""The options that `fit`, `path` and `cv` share: their defaults and their checks, once."""

import difflib
import functools
import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ._checks import flag, floats, integer, number, require, require_length, require_non_negative
from ._frames import index_of, is_default_range, require_distinct
from ._grid import Grid
from ._inputs import Names, as_design
from ._memory import require_memory
from ._problem import Problem
from ._runtime import running
from ._types import Array

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# Floats that each model of a path takes before its coefficients, schedule and results included.
FLOATS_PER_MODEL = 40
MAX_LAMS = 1_000_000


class Options(TypedDict, total=False):
    l1_ratio: float | Sequence[float]
    fit_intercept: bool
    penalize_intercept: bool
    standardize: bool
    sample_weight: ArrayLike | None
    penalty_factor: ArrayLike | Mapping[Any, float] | None
    bounds: tuple[ArrayLike | None, ArrayLike | None] | None
    tol: float
    max_iter: int
    n_threads: int | None
    progress: bool | None


DEFAULTS: Options = {
    "l1_ratio": 1.0,
    "fit_intercept": True,
    "penalize_intercept": False,
    "standardize": False,
    "sample_weight": None,
    "penalty_factor": None,
    "bounds": None,
    "tol": 1e-4,
    "max_iter": 100_000,
    "n_threads": None,
    "progress": None,
}

_OPTIONS_DOC = """
    Options
    -------
    l1_ratio : the L1 share of the penalty, from 0 (ridge) to 1 (lasso).
    fit_intercept : whether the model has an intercept.
    penalize_intercept : penalise the intercept like a coefficient.
    standardize : penalise each coefficient in units of its column's standard deviation.
    sample_weight : a non-negative weight for each row.
    penalty_factor : a factor for each column, or a mapping from some columns' names or indices.
        0 leaves a column unpenalised and inf excludes it.
    bounds : (lower, upper), scalars or one for each column. Each interval contains 0.
    tol : the largest relative duality gap accepted.
    max_iter : the most sweeps for each lam.
    n_threads : None uses the cores that this process may use.
    progress : None shows a bar after two seconds, on a terminal or in a notebook.
"""


def takes_options(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Fill in the defaults of `**options`, reject misspelt ones, and show them to `help`."""
    signature = inspect.signature(function)
    own = list(signature.parameters.values())[:-1]
    known = {*DEFAULTS, *(parameter.name for parameter in own)}

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - known:
            close = ["lam"] if name == "alpha" else difflib.get_close_matches(name, known, 1)
            hint = f" Did you mean {close[0]!r}?" if close and close[0] in known else ""
            raise TypeError(f"{function.__name__}() has no keyword {name!r}.{hint}")
        return function(*args, **{**DEFAULTS, **keywords})

    kind = inspect.Parameter.KEYWORD_ONLY
    shared = [inspect.Parameter(name, kind, default=value) for name, value in DEFAULTS.items()]
    checked.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    checked.__doc__ = f"{inspect.getdoc(function)}\n\n{inspect.cleandoc(_OPTIONS_DOC)}"
    return checked


def running_with(options: Options) -> AbstractContextManager[None]:
    threads, progress = options["n_threads"], options["progress"]
    return running(
        None if threads is None else min(integer("n_threads", threads, 1), 1024),
        None if progress is None else flag("progress", progress),
    )


def make_problem(X: Any, options: Options) -> Problem:
    intercept = flag("fit_intercept", options["fit_intercept"])
    ones = flag("penalize_intercept", options["penalize_intercept"]) and intercept
    design, names = as_design(X, ones)
    n, p = design.shape[0], design.shape[1] - ones
    factor, bounds = options["penalty_factor"], options["bounds"]
    return Problem(
        design,
        row_weights(options["sample_weight"], n),
        intercept and not ones,
        ones,
        flag("standardize", options["standardize"]),
        None if factor is None else np.append(_factors(factor, p, names), [1.0] * ones),
        None if bounds is None else _bounds(bounds, p, names, ones),
        number("tol", options["tol"], 0.0, strict=True),
        integer("max_iter", options["max_iter"], 1),
        names,
    )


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


def per_column(name: str, value: Any, p: int, names: Names, rest: float) -> Array:
    """One value for each column: from a scalar, a sequence, or a mapping that leaves the `rest`."""
    if names is not None and index_of(value) is not None and value.ndim == 1:
        value = _by_label(name, value, set(names))
    if isinstance(value, Mapping):
        values, places = np.full(p, rest), {label: k for k, label in enumerate(names or ())}
        for key, item in value.items():
            if key not in places and not (isinstance(key, numbers.Integral) and -p <= int(key) < p):
                raise _not_a_column(name, key)
            values[places.get(key, key)] = floats(name, item)
        return values
    values = floats(name, rest if value is None else value)
    if values.ndim > 1:
        raise ValueError(f"{name} has shape {values.shape}. Pass one value for each column.")
    if values.ndim:
        require_length(name, len(values), p, "columns")
    return values if values.ndim else np.full(p, values)


def _by_label(name: str, series: Any, names: set) -> Any:
    """A Series as a mapping from column names, unless its index only counts its entries."""
    labels = series.index.tolist()
    if unknown := [label for label in labels if label not in names]:
        if is_default_range(series.index):
            return series
        raise _not_a_column(name, unknown[0])
    require_distinct(name, labels, "entries")
    return dict(zip(labels, floats(name, series), strict=True))


def _not_a_column(name: str, key: Any) -> ValueError:
    return ValueError(f"{name} has the key {key!r}, which is not a column of X.")


def _factors(value: Any, p: int, names: Names) -> Array:
    factors = per_column("penalty_factor", value, p, names, 1.0)
    require("penalty_factor", factors, factors >= 0, "must be >= 0")
    return factors


def bound_pair(value: Any) -> Any:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        raise TypeError("bounds must be a pair (lower, upper), such as (0, numpy.inf).")
    return value


def _bounds(value: Any, p: int, names: Names, ones: bool) -> tuple[Array, Array] | None:
    lower, upper = bound_pair(value)
    lower = per_column("bounds' lower end", lower, p, names, -np.inf)
    upper = per_column("bounds' upper end", upper, p, names, np.inf)
    require("bounds' lower end", lower, lower <= 0, "must be <= 0, so that the bounds contain 0")
    require("bounds' upper end", upper, upper >= 0, "must be >= 0, so that the bounds contain 0")
    if lower.max() == -np.inf and upper.min() == np.inf:
        return None
    return np.append(lower, [-np.inf] * ones), np.append(upper, [np.inf] * ones)


def l1_share(value: Any) -> float:
    return number("l1_ratio", value, 0.0, 1.0)


def size_limit(max_nonzero: Any) -> int | None:
    return None if max_nonzero is None else integer("max_nonzero", max_nonzero, 0)


def _require_few(count: int) -> int:
    advice = f"A path may have up to {MAX_LAMS:,}."
    require_memory(count * FLOATS_PER_MODEL, f"A path of {count:,} values of lam", advice)
    if count > MAX_LAMS:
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


def make_grid(problem: Problem, weights: Array, lams: Array | None, count: Any, ratio: Any) -> Grid:
    count = _require_few(integer("n_lams", count, 1))
    ratio = None if ratio is None else number("lam_min_ratio", ratio, 0.0, 1.0, strict=True)
    if lams is not None:
        falling = (lams[1:] < lams[:-1]).all()
        return Grid(lams if falling else np.unique(lams)[::-1].copy())
    columns = problem.width if problem.factor is None else len(problem.included) - problem.ones
    return Grid(None, count, ratio, 1e-2 if np.count_nonzero(weights) < columns else 1e-4)
