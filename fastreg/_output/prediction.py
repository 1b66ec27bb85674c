"""Predictions and metrics for new data, with the checks that training data gets.

A `model` is a `Fit` or a path. Arrays have shape (rows, L, K) until they are handed back.
"""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from .._cv import Metric, likeliest
from .._input import (
    Match,
    floats,
    in_order_of,
    make_losses,
    match_features,
    read_class_offsets,
    read_offset,
    read_outcomes,
    read_strata,
    require,
    require_same_rows,
    row_weights,
    survival_loss,
)
from .._model import FAMILIES, Coefs, Encoding, Loss
from .._runtime import Array, require_memory, running


def multiply(
    X: Any, coefs: Coefs, names: Array | None, encoding: Encoding, means: Array | None = None
) -> Array:
    """(X - means) times the coefficients, as (rows, L, K). Named columns are read by name."""
    models, outputs, _ = coefs.values.shape
    with running():
        wanted = coefs.columns[coefs.in_use().any(axis=0)]
        matches = match_features(X, wanted, coefs.width, names, encoding)
        n, advice = matches[0].design.shape[0], "Predict fewer rows at once."
        require_memory(
            2 * n * models * outputs, f"{n:,} x {models * outputs:,} predictions", advice
        )
        total = reduce(operator.iadd, (_product(match, coefs, means) for match in matches))
    return total.reshape(n, models, outputs)


def _product(match: Match, coefs: Coefs, means: Array | None) -> Array:
    design, columns, features, swapped = match
    values = coefs.values.reshape(math.prod(coefs.values.shape[:2]), len(coefs.columns))
    if not np.array_equal(features, coefs.columns):
        values = values[:, coefs.columns.searchsorted(features)]
    own_means = np.zeros(len(features)) if means is None else means[features]
    if np.any(swapped):  # the model's count is 2 less the design's
        own_means = np.where(swapped, 2 - own_means, own_means)
        values = np.where(swapped, -values, values)
    column_means = np.zeros(design.shape[1])
    column_means[columns] = own_means
    center = design.center_near(column_means)[columns]
    products = design.multiply(slice(None), columns, center, values.T)
    products += values @ (center - own_means)
    return products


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
        y = in_order_of(model.responses, y)
        outcomes = read_outcomes(y, family, weights, joint=model.joint, classes=model.classes)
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
    means = model._baseline.means if model._baseline else None
    links = multiply(X, coefs, model.feature_names, model._encoding, means)
    live = np.ones(len(links), bool)
    links += np.reshape(intercepts, links.shape[1:])
    if model.family == "multinomial":
        offsets = read_class_offsets(offset, live, model.classes)
    else:
        offsets = read_offset(in_order_of(model.responses, offset), live, links.shape[2])
    return links if offsets is None else links + offsets.T[:, None]
