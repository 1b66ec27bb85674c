"""Results as pandas frames."""

from typing import Any

import numpy as np

from .._cv import SCORES
from .._runtime import Array, import_extra


def _labels(names: Array | None, columns: Array) -> Array:
    return columns if names is None else names[columns]


def of_fit(fit: Any) -> Any:
    pandas = import_extra("pandas", "pandas")
    index = pandas.Index(_labels(fit.feature_names, np.arange(fit.coef.shape[-1])), name="feature")
    columns = pandas.Index(fit.classes, name="class") if fit.coef.ndim > 1 else ["coef"]
    return pandas.DataFrame(fit.coef.T, index, columns, copy=True)


def of_path(path: Any) -> Any:
    pandas, coefs = import_extra("pandas", "pandas"), path._columns(path.entry_order)
    (models, outputs, used), labels = coefs.shape, _labels(path.feature_names, path.entry_order)
    summary = {"lam": path.lams, "n_nonzero": path.n_nonzero, "train_r2": path.train_r2}
    summary = {name: v.repeat(outputs) for name, v in (summary | {"gap": path.gaps}).items()}
    if outputs > 1:
        summary["class"] = np.tile(path.classes, models)
    if path.family != "cox":
        summary["intercept"] = path.intercepts.ravel()
    features = pandas.DataFrame(coefs.reshape(models * outputs, used), columns=labels)
    return pandas.concat([pandas.DataFrame(summary), features], axis=1)


def of_cross_validation(result: Any) -> Any:
    columns = {"lam": result.lams, "n_nonzero": result.path.n_nonzero}
    columns |= {name: getattr(result, name) for name in ("mean_error", "std_error", "train_error")}
    if result.metric in SCORES:
        columns[result.metric] = 1 - result.mean_error
    return import_extra("pandas", "pandas").DataFrame(columns)
