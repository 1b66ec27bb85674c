"""Predictions and metrics for new data, with the checks that training data gets.

A `model` is a `Fit` or a path. Arrays have shape (rows, L, K) until they are handed back.
"""

from typing import Any

import numpy as np

from .._cv import Metric, likeliest
from .._designs import require_finite
from .._input import (
    as_design,
    floats,
    in_order_of,
    is_frame,
    make_losses,
    read_class_offsets,
    read_offset,
    read_outcomes,
    read_strata,
    require,
    require_same_rows,
    row_weights,
    survival_loss,
)
from .._model import FAMILIES, Coefs, Loss
from .._runtime import Array, require_memory, running


def multiply(X: Any, coefs: Coefs, names: Array | None, means: Array | None = None) -> Array:
    """(X - means) times the coefficients, as (rows, L, K). A frame is read by column name."""
    design, found = as_design(X, select=names)
    (n, p), models = design.shape, len(coefs.values) * coefs.values.shape[1]
    if p != coefs.width:
        raise ValueError(f"X has {p:,} columns, but the model was trained on {coefs.width:,}.")
    require_memory(2 * n * models, f"{n:,} x {models:,} predictions", "Predict fewer rows at once.")
    with running():
        require_finite(design, found)
        if means is None:
            return coefs.apply(design, slice(None), np.zeros(p))
        center = design.center_near(means)
        return coefs.apply(design, slice(None), center) + coefs.dot(center - means)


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


def predict_survival(fit: Any, X: Any, times: Any, strata: Any, offset: Any) -> Array:
    if (baseline := fit._baseline) is None:
        raise ValueError(f"predict_survival is for family='cox', not {fit.family!r}.")
    _require_strata(baseline, strata)
    if baseline.strata is None and strata is not None:
        raise ValueError("This model was fitted without strata, so pass none.")
    require_same_rows(X=X, strata=strata, offset=offset)
    times = np.atleast_1d(fit.event_times if times is None else floats("times", times))
    if times.ndim > 1:
        raise ValueError(f"times has shape {times.shape}. Pass a sequence of times.")
    require("times", times, times == times, "must be numbers")
    links = _links(fit, X, offset)[:, 0, 0]
    places = read_strata(strata, np.ones(len(links), bool), baseline.strata)[0]
    return baseline.survival(links, places, times)


def _require_strata(baseline: Any, strata: Any) -> None:
    if strata is None and baseline.strata is not None:
        raise ValueError("This model was fitted with strata, so pass the new rows' strata too.")


def evaluate(
    model: Any, X: Any, y: Any, metric: Any, sample_weight: Any, offset: Any, strata: Any
) -> Array:
    """Each model's metric: a score as itself, and not as an error."""
    require_same_rows(X=X, y=y, sample_weight=sample_weight, offset=offset, strata=strata)
    family, baseline = FAMILIES[model.family], model._baseline
    chosen, links = Metric(metric, family), _links(model, X, offset)
    weights = row_weights(sample_weight, len(links))
    if baseline:
        _require_strata(baseline, strata)
        loss: Loss = survival_loss(y, weights, None, strata, baseline.ties)
    elif strata is None:
        y = y if model.responses is None else in_order_of(model.responses, y)
        outcomes = read_outcomes(y, family, weights, None, model.classes, model.joint)
        if not family.has_classes and len(outcomes.values) != links.shape[2]:
            raise ValueError(
                f"y has {len(outcomes.values):,} responses, but the model has {links.shape[2]:,}."
            )
        (loss,) = make_losses(outcomes, None, weights, centered=False)
    else:
        raise ValueError(f"strata is for family='cox', not {family.name!r}.")
    live = weights.nonzero()[0]
    errors = chosen.mean_error(loss, live, links[live], weights[live])
    return 1 - errors if chosen.is_score else errors


def without_lone_output(array: Array) -> Array:
    return array[..., 0] if array.shape[-1] == 1 else array


def _links(model: Any, X: Any, offset: Any) -> Array:
    if offset is None and model.has_offset:
        raise ValueError("This model was fitted with an offset, so pass the new rows' offset too.")
    require_same_rows(X=X, offset=offset)
    coefs, intercepts = model._models()
    names, means = model.feature_names, model._baseline and model._baseline.means
    if names is not None and is_frame(X):  # it needs only the columns in use
        used = coefs.in_use().any(axis=0)
        names, means = (
            names[coefs.columns[used]],
            None if means is None else means[coefs.columns[used]],
        )
        coefs = Coefs.from_dense(coefs.values[..., used])
    links = (
        multiply(X, coefs, names, means)
        if coefs.width
        else np.zeros((len(X), *coefs.values.shape[:2]))
    )
    links += np.reshape(intercepts, links.shape[1:])
    if model.family == "multinomial":
        offsets = read_class_offsets(offset, len(links), model.classes)
    else:
        offset = offset if model.responses is None else in_order_of(model.responses, offset)
        offsets = read_offset(offset, len(links), links.shape[2])
    return links if offsets is None else links + offsets.T[:, None]
