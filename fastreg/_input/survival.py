"""From times, events and strata to the loss of a Cox model."""

from typing import Any, get_args

import numpy as np

from .._model import Lifetimes, PartialLikelihood, Rows, Ties
from .._runtime import Array
from .checks import IF_Y_IS_MISSING, require_length, without_dead_rows
from .frames import real_values
from .labels import read_strata
from .outcomes import read_offset

FORMS = "(time, event) or (start, stop, event): a tuple of vectors, an array or a frame"


def survival_loss(y: Any, weights: Array, offset: Any, strata: Any, ties: Any) -> PartialLikelihood:
    if not isinstance(ties, str) or ties not in get_args(Ties):
        raise ValueError(f"ties must be 'efron' or 'breslow', not {ties!r}.")
    live = weights > 0
    *times, events = (without_dead_rows(column, live) for column in _columns(y, len(live)))
    _require_valid(times, events)
    start = times[0] if times[1:] else None
    lifetimes = Lifetimes(start, times[-1], events == 1, *read_strata(strata, live))
    return PartialLikelihood(lifetimes, ties, Rows(weights), read_offset(offset, live, 1))  # type: ignore[arg-type]


def missing_lifetimes(y: Any, n: int) -> Array:
    return np.isnan(_columns(y, n)).any(axis=0)


def _columns(y: Any, n: int) -> list[Array]:
    if y is None:
        raise TypeError(f"y is None. Pass {FORMS}.")
    if isinstance(y, np.ndarray) and y.dtype.names:  # scikit-survival's has the event first
        y = tuple(y[name] for name in sorted(y.dtype.names, key=lambda k: y.dtype[k].kind == "b"))
    # A list with an item for each row is a table, like a list given as X.
    if not (isinstance(y, tuple | list) and len(y) in (2, 3)) or (
        isinstance(y, list) and len(y) == n
    ):
        table = real_values("y", y)
        if table.shape[1:] not in ((2,), (3,)):
            raise ValueError(f"y has shape {table.shape}. For family='cox', pass {FORMS}.")
        y = table.T
    columns = [np.array(real_values("y", column), float) for column in y]
    for column in columns:
        if not column.ndim or column.shape[1:] not in ((), (1,)):
            raise ValueError(f"A part of y has shape {column.shape}. Pass {FORMS}.")
        require_length("y", len(column), n, "rows")
    return [column.ravel() for column in columns]


def _require_valid(times: list[Array], events: Array) -> None:
    def first(wrong: Array, values: Array) -> str:
        return f"{values[wrong.argmax()]:g} at row {wrong.argmax()}"

    if (wrong := np.isnan([*times, events]).any(axis=0)).any():
        raise ValueError(f"y has NaN at row {wrong.argmax()}.{IF_Y_IS_MISSING}")
    if (wrong := (events != 0) & (events != 1)).any():
        advice = "Pass 1 or True for an event, and 0 or False for a censored row."
        if any(np.isin(column, (0, 1)).all() and column.any() for column in times):
            advice = "Are time and event swapped? The event comes last."
        raise ValueError(f"y's event must be 0 or 1, but is {first(wrong, events)}. {advice}")
    for column in times:
        if (wrong := ~np.isfinite(column)).any():
            raise ValueError(f"y's times must be finite, but one is {first(wrong, column)}.")
    if times[1:] and (wrong := times[0] >= times[1]).any():
        raise ValueError(
            f"y's start must be before its stop, but start is {first(wrong, times[0])} and stop "
            f"is {times[1][wrong.argmax()]:g}. Drop the rows that are never at risk."
        )
