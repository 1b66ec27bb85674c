"""Ridge, lasso and elastic nets for numbers, classes, counts and survival, all certified.

`fit` solves one model, `path` a sequence of them, and `cv` chooses among them. `stability`
selects columns with a bound on false ones. The scikit-learn estimators (`Lasso`, `ElasticNet`,
`Ridge`, `LogisticRegression`, `MultiTaskLasso`, `MultiTaskElasticNet`, their CV forms and
`PoissonRegressor`) need the `sklearn` extra.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

from ._api import cv, cv_each, fit, fit_each, path, path_each, stability
from ._input import Genotypes, Stack, hstack, read_bed
from ._runtime import import_extra
from ._textbook import fit_noisy, textbook_penalty
from .exceptions import ConvergenceWarning, GridEdgeWarning, NoOptimumWarning
from .results import CrossValidation, Fit, RegularizationPath, Stability, load

if TYPE_CHECKING:
    from .estimators import *  # noqa: F403

__version__ = "0.2.0"
# The estimators are left out, so that `import *` and `help` work without scikit-learn.
__all__ = [
    "ConvergenceWarning",
    "CrossValidation",
    "Fit",
    "Genotypes",
    "GridEdgeWarning",
    "NoOptimumWarning",
    "RegularizationPath",
    "Stability",
    "Stack",
    "cv",
    "cv_each",
    "fit",
    "fit_each",
    "fit_noisy",
    "hstack",
    "load",
    "path",
    "path_each",
    "read_bed",
    "stability",
    "textbook_penalty",
]
_TUNABLE = (
    "Lasso",
    "ElasticNet",
    "Ridge",
    "LogisticRegression",
    "MultiTaskLasso",
    "MultiTaskElasticNet",
)
_ESTIMATORS = [*_TUNABLE, *(f"{name}CV" for name in _TUNABLE), "PoissonRegressor"]


def __getattr__(name: str) -> Any:
    if name in _ESTIMATORS:
        import_extra("sklearn", "sklearn")
        return getattr(importlib.import_module(".estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """`help` fetches all that this lists, so the estimators are here only if they would load."""
    return [*__all__, "__version__", *(_ESTIMATORS if importlib.util.find_spec("sklearn") else [])]
