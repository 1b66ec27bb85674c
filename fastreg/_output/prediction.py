"""Predictions and metrics for new data, with the checks that training data gets.

A `model` is a `Fit` or a path. Arrays have shape (rows, L, K) until they are handed back.
"""

from typing import Any

import numpy as np

from .._cv import Metric, likeliest
from .._designs import require_finite
from .._input import (
    as_design,
    make_losses,
    read_class_offsets,
    read_offset,
    read_outcomes,
    require_same_rows,
    row_weights,
)
from .._model import FAMILIES, Coefs
from .._runtime import Array, require_memory, running


def multiply(X: Any, coefs: Coefs, names: Array | None) -> Array:
    """X times the coefficients, with shape (rows, L, K). A frame's columns are matched by name."""
    design, found = as_design(X, select=names)
    (n, p), models = design.shape, len(coefs.values) * coefs.values.shape[1]
    if p != coefs.width:
        raise ValueError(f"X has {p:,} columns, but the model was trained on {coefs.width:,}.")
    require_memory(2 * n * models, f"{n:,} x {models:,} predictions", "Predict fewer rows at once.")
    with running():
        require_finite(design, found)
        return coefs.apply(design, slice(None), np.zeros(p))


def predict(model: Any, X: Any, offset: Any, kind: str) -> Array:
    family = FAMILIES[model.family]
    kinds = ("response", "link", "class")[: 2 + family.has_classes]
    if kind not in kinds:
        known = ", ".join(map(repr, kinds))
        raise ValueError(f"kind must be one of {known} for the {family.name} family, not {kind!r}.")
    links = _links(model, X, offset)
    if kind == "class":
        return model.classes[likeliest(links)]
    return without_lone_output(links if kind == "link" else family.mean(links))


def evaluate(model: Any, X: Any, y: Any, metric: Any, sample_weight: Any, offset: Any) -> Array:
    """Each model's metric: a score as itself, and not as an error."""
    require_same_rows(X=X, y=y, sample_weight=sample_weight, offset=offset)
    family = FAMILIES[model.family]
    chosen, links = Metric(metric, family), _links(model, X, offset)
    weights = row_weights(sample_weight, len(links))
    outcomes, live = read_outcomes(y, family, weights, None, model.classes), weights.nonzero()[0]
    (loss,) = make_losses(outcomes, None, weights, centered=False)
    errors = chosen.mean_error(loss, live, links[live], weights[live])
    return 1 - errors if chosen.is_score else errors


def without_lone_output(array: Array) -> Array:
    return array[..., 0] if array.shape[-1] == 1 else array


def _links(model: Any, X: Any, offset: Any) -> Array:
    if offset is None and model.has_offset:
        raise ValueError("This model was fitted with an offset, so pass the new rows' offset too.")
    require_same_rows(X=X, offset=offset)
    coefs, intercepts = model._models()
    links = multiply(X, coefs, model.feature_names)
    links += np.reshape(intercepts, links.shape[1:])
    if model.family == "multinomial":
        offsets = read_class_offsets(offset, len(links), model.classes)
    else:
        offsets = read_offset(offset, len(links), 1)
    return links if offsets is None else links + offsets.T[:, None]
