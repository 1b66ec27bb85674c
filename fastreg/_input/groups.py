"""`feature_groups`: from the user's labels to a code for each column."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._model import FeatureGroups, Problem
from .._runtime import Array
from .columns import by_label, find_features
from .frames import index_of, label_array
from .labels import distinct_labels

NAME = "feature_groups"


def read_feature_groups(value: Any, names: Array | None, p: int) -> FeatureGroups | None:
    """A column that a mapping leaves out stands alone, under its own name or index."""
    if value is None:
        return None
    if names is not None and index_of(value) is not None and value.ndim == 1:
        value = by_label(NAME, value, set(names))
    if isinstance(value, Mapping):
        places = find_features(value, names, p, NAME)
        labels, own = distinct_labels(NAME, label_array(list(value.values())))
        codes = np.full(p, -1)
        codes[places] = own
    else:
        if isinstance(value, str) or np.ndim(value) == 0:
            raise TypeError(f"{NAME} must be a label for each column, or a mapping, not {value!r}.")
        if len(value) != p:
            raise ValueError(f"{NAME} has {len(value):,} entries, but X has {p:,} columns.")
        is_list = isinstance(value, list | tuple)
        if not is_list and np.ndim(value) > 1:
            raise ValueError(f"{NAME} has shape {np.shape(value)}. Pass one label for each column.")
        labels, codes = distinct_labels(NAME, label_array(value) if is_list else value)
        if (codes < 0).any():
            column = _name(names, codes.argmin())
            raise ValueError(f"{NAME} has no label for column {column}. Give every column one.")
    if (alone := (codes < 0).nonzero()[0]).size:
        codes[alone] = len(labels) + np.arange(len(alone))
        labels = label_array(
            [*labels.tolist(), *(alone if names is None else names[alone]).tolist()]
        )
    return FeatureGroups(codes, labels)


def penalised_groups(
    problem: Problem, factor: Array | None, bounds: tuple[Array, Array] | None
) -> Array | None:
    """The penalty's groups, or None if every column stands alone."""
    if problem.groups is None:
        return None
    (codes, labels), p = (problem.groups.codes, problem.groups.labels), problem.width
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
