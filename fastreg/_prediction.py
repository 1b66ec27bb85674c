"""Predictions for new data, with the checks that training data gets."""

from typing import Any

import numpy as np

from ._inputs import as_design
from ._memory import require_memory
from ._problem import used_columns
from ._runtime import running
from ._types import Array
from ._values import require_finite


def predict(X: Any, coefs: Any, intercepts: Any, names: Array | None) -> Array:
    """One column for each row of `coefs`. A frame's columns are matched by name."""
    design, found = as_design(X, select=None if names is None else names.tolist())
    (n, p), (models, expected) = design.shape, coefs.shape
    if p != expected:
        raise ValueError(f"X has {p:,} columns, but the model was trained on {expected:,}.")
    require_memory(n * models, f"{n:,} x {models:,} predictions", "Predict fewer rows at a time.")
    with running():
        require_finite(design, found)
        columns, used = used_columns(coefs)
        return design.multiply(slice(None), columns, np.zeros(len(used)), used) + intercepts
