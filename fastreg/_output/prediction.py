"""Predictions for new data, with the checks that training data gets."""

from typing import Any

import numpy as np

from .._designs import require_finite
from .._input import as_design
from .._model import Coefs
from .._runtime import Array, require_memory, running


def predict(X: Any, coefs: Coefs, names: Array | None) -> Array:
    """X times the coefficients, with shape (rows, L, K). A frame's columns are matched by name."""
    design, found = as_design(X, select=names)
    (n, p), models = design.shape, len(coefs.values) * coefs.values.shape[1]
    if p != coefs.width:
        raise ValueError(f"X has {p:,} columns, but the model was trained on {coefs.width:,}.")
    require_memory(2 * n * models, f"{n:,} x {models:,} predictions", "Predict fewer rows at once.")
    with running():
        require_finite(design, found)
        return coefs.apply(design, slice(None), np.zeros(p))
