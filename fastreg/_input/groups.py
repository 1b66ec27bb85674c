"""`feature_groups`: from the user's labels to a code for each column."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._model import Encoding, FeatureGroups, Problem
from .._runtime import Array
from .checks import require_length
from .columns import by_label, caller_columns, find_features
from .frames import label_array
from .labels import distinct_labels

NAME = "feature_groups"


def read_feature_groups(
    value: Any, features: Array | None, width: int, encoding: Encoding
) -> FeatureGroups | None:
    """A column that a mapping leaves out stands alone, under its own name or index."""
    if value is None:
        return None
    p, names, sources = caller_columns(features, width, encoding)
    if isinstance(value, str) and value == "levels":
        return FeatureGroups(np.arange(p)[sources], np.arange(p) if names is None else names)
    value = by_label(NAME, value, names)
    if isinstance(value, Mapping):
        _refuse_lists(value.values())
        places = find_features(value, names, p, NAME)
        labels, given = _distinct(list(value.values()))
        codes = np.full(p, -1)
        codes[places] = given
    else:
        if isinstance(value, list | tuple):
            _refuse_lists(value)
        elif isinstance(value, str) or np.ndim(value) == 0:
            raise TypeError(
                f"{NAME} must be a label for each column, a mapping or 'levels', not {value!r}."
            )
        require_length(NAME, len(value), p, "columns")
        if not isinstance(value, list | tuple) and np.ndim(value) > 1:
            raise ValueError(f"{NAME} has shape {np.shape(value)}. Pass one label for each column.")
        labels, codes = _distinct(value)
        if (codes < 0).any():
            column = _name(names, codes.argmin())
            raise ValueError(f"{NAME} has no label for column {column}. Give every column one.")
    codes = codes[sources]
    if (alone := (codes < 0).nonzero()[0]).size:
        codes[alone] = len(labels) + np.arange(len(alone))
        taken, own = set(labels.tolist()), (alone if features is None else features[alone]).tolist()
        own = [f"{label} (alone)" if label in taken else label for label in own]
        labels = label_array([*labels.tolist(), *own])
    return FeatureGroups(codes, labels)


def _distinct(labels: Any) -> tuple[Array, Array]:
    labels = label_array(labels) if isinstance(labels, list | tuple) else labels
    return distinct_labels(NAME, labels, mixed=True)


def _refuse_lists(labels: Iterable) -> None:
    if any(isinstance(label, list | set | range | np.ndarray) for label in labels):
        raise TypeError(
            f"{NAME} holds lists of columns. Pass each column's label instead: "
            "{column: label for label, columns in enumerate(groups) for column in columns}."
        )


def penalised_groups(
    problem: Problem, factor: Array | None, bounds: tuple[Array, Array] | None
) -> Array | None:
    """The penalty's groups, or None if every column stands alone."""
    if problem.groups is None:
        return None
    codes, labels, p = problem.groups.codes, problem.groups.labels, problem.width
    shared = np.bincount(codes)[codes] > 1
    if bounds and (bounded := shared & np.isfinite(np.array(bounds)[:, :p]).any(axis=0)).any():
        column = bounded.argmax()
        raise ValueError(
            f"Column {_name(problem.names, column)} has a bound, and is in the group "
            f"{labels.tolist()[codes[column]]!r}. Only a column that stands alone may have bounds."
        )
    if factor is not None:
        common = np.empty(len(labels))
        common[codes] = factor[:p]
        if (differs := common[codes] != factor[:p]).any():
            code = codes[column := differs.argmax()]
            raise ValueError(
                f"penalty_factor is both {factor[column]:g} and {common[code]:g} in the group "
                f"{labels.tolist()[code]!r}. Give all of a group's columns one factor."
            )
        shared &= (factor[:p] > 0) & (factor[:p] < np.inf)
    if not shared.any():
        return None
    if shared.all() and not problem.ones:
        return codes
    groups = len(labels) + np.arange(problem.design.shape[1])
    groups[:p][shared] = codes[shared]
    return np.unique(groups, return_inverse=True)[1]


def _name(names: Array | None, column: Any) -> str:
    return str(column) if names is None else repr(names[column])
