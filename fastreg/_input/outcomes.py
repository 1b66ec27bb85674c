"""From y and the offset to a loss for each response."""

from typing import Any, NamedTuple

import numpy as np

from .._designs import LARGEST_VALUE
from .._model import (
    FAMILIES,
    CurvedFamily,
    Family,
    JointSquaredError,
    Loss,
    Responses,
    RowLikelihood,
    Rows,
    SquaredError,
)
from .._runtime import Array, require_memory
from .checks import require, require_length, responses, without_dead_rows
from .frames import column_labels, is_frame, label_array, real_values
from .labels import Labels, distinct_labels, label_columns, read_labels

FOR_SURVIVAL = "For times and events, pass family='cox'"
_NOT_JOINT = "joint=True is for the gaussian and multinomial families. Use"


class Outcomes(NamedTuple):
    """`values` has one response a row, with NaN where it is missing, and classes as codes."""

    family: Family
    values: Array
    labels: list[Labels]  # empty unless the family has classes
    may_lack_rows: bool
    names: Array | None = None  # of joint responses


def read_family(name: Any) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(map(repr, FAMILIES))}, not {name!r}.")
    return FAMILIES[name]


def read_outcomes(
    Y: Any,
    family: Family,
    weights: Array,
    *,
    each: bool = False,
    omit: bool = False,
    joint: bool = False,
    classes: Array | None = None,
) -> Outcomes:
    """Y is one response, `joint` ones, or one for `each` model, which may `omit` its missing rows.

    `classes` are a fitted model's.
    """
    name, n = "Y" if each else "y", len(weights)
    if Y is None:
        raise TypeError(f"{name} is None. Pass one response for each row of X.")
    if family.has_classes:
        columns, binary = label_columns(name, Y, n), family.name == "binomial"
        advice = _NOT_JOINT if joint and binary else "Pass one label for each row, or use"
        _require_one(len(columns), each, advice)
        named = zip(_names(len(columns)), columns, strict=True)
        labels = [read_labels(*pair, weights > 0, binary, classes) for pair in named]
        values = without_dead_rows(np.array([some.codes for some in labels]).T, weights > 0).T
        _require_rows(name, values, omit | (values == values), "must have a label in every row")
        return Outcomes(family, values, labels, omit)
    if isinstance(Y, tuple) and len(Y) in (2, 3) and len(Y) != n:
        raise ValueError(f"y has {len(Y)} entries, but X has {n:,} rows. {FOR_SURVIVAL}.")
    values = responses(name, _numbers(name, Y), weights > 0, omit)
    if joint and family.name == "gaussian" and len(values) > 1:
        names = label_array(given) if (given := column_labels(Y)) else np.arange(len(values))
        return Outcomes(family, values, [], omit, names)
    also = " joint=True, or" * (family.name == "gaussian")
    advice = _NOT_JOINT if joint else f"{FOR_SURVIVAL}. For several responses, use{also}"
    _require_one(len(values), each, advice)
    if family.name == "poisson":
        _require_rows(name, values, ~(values < 0), "must hold counts from 0 up")
    return Outcomes(family, values, [], omit)


def missing_outcomes(family: Family, y: Any, n: int) -> Array:
    """For each row, whether any of its responses is missing."""
    if family.has_classes:
        codes = [distinct_labels("y", column)[1] for column in label_columns("y", y, n)]
        return np.min(codes, axis=0) < 0
    values = np.atleast_1d(_numbers("y", y))
    require_length("y", len(values), n, "rows")
    return np.isnan(values.reshape(n, -1)).any(axis=1)


def _names(count: int) -> list[str]:
    return ["y"] if count == 1 else [f"Y's column {index}" for index in range(count)]


def _numbers(name: str, Y: Any) -> Array:
    try:
        return real_values(name, Y)
    except TypeError as error:
        raise TypeError(f"{error} For classes, pass family='binomial' or 'multinomial'.") from None


def _require_one(count: int, each: bool, advice: str) -> None:
    if count > 1 and not each:
        raise ValueError(f"y has {count:,} columns. {advice} fit_each, path_each or cv_each.")


def _require_rows(name: str, values: Array, valid: Array, rule: str) -> None:
    shown = (0,) if name == "y" else (slice(None),)
    require(name, values[shown].T, valid[shown].T, rule)


def read_offset(value: Any, live: Array, outputs: int, shared: bool = True) -> Array | None:
    """An array (outputs, n). One vector may serve all outputs if it is `shared`."""
    if value is None:
        return None
    offset, n = np.array(real_values("offset", value), float), len(live)
    if offset.ndim:
        require_length("offset", len(offset), n, "rows")
        offset = without_dead_rows(offset, live)
        if offset.shape[1:] != (outputs,) and not (shared and offset.shape[1:] in ((), (1,))):
            wanted = "one value" if outputs == 1 else f"{outputs} values"
            raise ValueError(f"offset has shape {offset.shape}. Pass {wanted} for each row.")
    require("offset", offset, np.abs(offset) <= LARGEST_VALUE, "must be finite")
    return np.broadcast_to(offset.T, (outputs, n)).copy()


def read_class_offsets(value: Any, live: Array, classes: Array) -> Array | None:
    return read_offset(in_order_of(classes, value), live, len(classes), shared=False)


def in_order_of(outputs: Array | None, value: Any) -> Any:
    """A frame whose columns are named after the outputs is read by name."""
    if outputs is None or not is_frame(value):
        return value
    places = {label: k for k, label in enumerate(column_labels(value))}
    if places.keys() != set(outputs) or len(places) < len(outputs):
        for k, label in enumerate(outputs.tolist()):
            if isinstance(label, str) and places.get(label, k) != k:
                raise ValueError(
                    f"The frame has {label!r} in another place than the model, but not all of its "
                    "outputs. Name the columns after the outputs, or pass an array."
                )
        return value
    return real_values("The frame", value)[:, [places[label] for label in outputs]]


def make_losses(
    outcomes: Outcomes, offset: Any, weights: Array, centered: bool, together: bool = False
) -> list[Loss]:
    """A loss for each response, on the rows where it is present; or one for all `together`."""
    (family, values, labels, may_lack_rows, joint_names), live = outcomes, weights > 0
    offset = in_order_of(joint_names, offset)
    offsets = None if family.name == "multinomial" else read_offset(offset, live, len(values))
    losses: dict[int, Loss] = {}
    groups = _by_missing_rows(values, weights) if may_lack_rows else None
    for indices, Y, rows in groups or [(list(range(len(values))), values, Rows(weights))]:
        own = None if offsets is None else offsets[indices]
        if not isinstance(family, CurvedFamily):
            if joint_names is not None:
                return [JointSquaredError(Responses(Y, rows, centered, own), joint_names)]
            loss = SquaredError(Responses(Y, rows, centered, own), slice(0, len(Y)))
            if together or len(values) == 1:
                return [loss]
            losses.update(zip(indices, loss.separated(), strict=True))
            continue
        names = _names(len(values))
        for k, index in enumerate(indices):
            y, shift = Y[[k]], None if own is None else own[[k]]
            _, classes, given = labels[index] if labels else (None, None, Y[k])
            if family.name == "multinomial" and classes is not None:
                y, shift = _indicators(y, len(classes)), read_class_offsets(offset, live, classes)
            likelihood = RowLikelihood(family, y, given, classes, rows, centered, shift)
            likelihood.name = names[index]
            losses[index] = likelihood
    return [losses[index] for index in range(len(values))]


def _indicators(codes: Array, count: int) -> Array:
    require_memory(20 * count * codes.size, f"{count:,} classes", "Is y a label, not an amount?")
    return (codes == np.arange(count)[:, None]).astype(float)


def _by_missing_rows(values: Array, weights: Array) -> list[tuple[list[int], Array, Rows]]:
    """Responses that lack the same rows: their places, their values without NaN, and the rows."""
    alike: dict[bytes, list[int]] = {}
    for index, gaps in enumerate(missing := np.isnan(values)):
        if not weights[~gaps].any():
            raise ValueError(f"Y's column {index} is missing in every row that has weight.")
        alike.setdefault(gaps.tobytes(), []).append(index)
    groups = []
    for indices in alike.values():
        some, present = values[indices], ~missing[indices[0]]
        rows = Rows(weights, None if present.all() else present.astype(int))
        groups.append((indices, np.where(present, some, some[:, [present.argmax()]]), rows))
    return groups
