"""Ridge, lasso and elastic nets for numbers, classes, counts and survival, all certified.

`fit` solves one model, `path` a sequence of them, and `cv` chooses among them. The scikit-learn
estimators (`Lasso`, `ElasticNet`, `Ridge`, `LogisticRegression`, their CV forms and
`PoissonRegressor`) need the `sklearn` extra.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._api import cv, cv_each, fit, fit_each, path, path_each
from ._runtime import import_extra
from ._textbook import fit_noisy, textbook_penalty
from .exceptions import ConvergenceWarning, GridEdgeWarning
from .results import CrossValidation, Fit, RegularizationPath, load

if TYPE_CHECKING:
    from .estimators import *  # noqa: F403

__version__ = "0.1.0"
# The estimators are left out, so that `import *` and `help` work without scikit-learn.
__all__ = [
    "ConvergenceWarning",
    "CrossValidation",
    "Fit",
    "GridEdgeWarning",
    "RegularizationPath",
    "cv",
    "cv_each",
    "fit",
    "fit_each",
    "fit_noisy",
    "load",
    "path",
    "path_each",
    "textbook_penalty",
]
_ESTIMATORS = ("Lasso", "ElasticNet", "Ridge", "LogisticRegression", "PoissonRegressor")


def __getattr__(name: str) -> Any:
    if name.removesuffix("CV") in _ESTIMATORS:
        import_extra("sklearn", "sklearn")
        return getattr(importlib.import_module(".estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
