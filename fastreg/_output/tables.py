"""Results as pandas frames."""

from typing import Any

import numpy as np

from .._cv import SCORES
from .._input import label_array
from .._runtime import Array, import_extra
from .display import by_group, ranked_terms, short_text

# What the exponential of a coefficient is.
RATIOS = {"binomial": "odds_ratio", "poisson": "rate_ratio", "cox": "hazard_ratio"}


def _labels(names: Array | None, columns: Array) -> Array:
    return columns if names is None else names[columns]


def _output_kind(model: Any) -> str:
    return "class" if model.responses is None else "response"


def of_fit(fit: Any) -> Any:
    pandas = import_extra("pandas", "pandas")
    index = pandas.Index(_labels(fit.feature_names, np.arange(fit.coef.shape[-1])), name="feature")
    columns = pandas.Index(fit._outputs, name=_output_kind(fit)) if fit.coef.ndim > 1 else ["coef"]
    return pandas.DataFrame(fit.coef.T, index, columns, copy=True)


def of_path(path: Any) -> Any:
    pandas = import_extra("pandas", "pandas")
    coefs = path._coefs.values[..., path._coefs.columns.searchsorted(path.entry_order)]
    (models, outputs, used), labels = coefs.shape, _labels(path.feature_names, path.entry_order)
    summary = dict(lam=path.lams, n_nonzero=path.n_nonzero, train_r2=path.train_r2, gap=path.gaps)
    summary = {name: values.repeat(outputs) for name, values in summary.items()}
    if outputs > 1:
        summary[_output_kind(path)] = np.tile(path._outputs, models)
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


def searched(result: Any) -> Any:
    def best_of(tried: Any) -> dict[str, Any]:
        row = of_cross_validation(tried).iloc[[tried.best_index]].to_dict("records")[0]
        return {"l1_ratio": tried.l1_ratio, "relax": tried.relax} | row

    return import_extra("pandas", "pandas").DataFrame(map(best_of, result._tried or (result,)))


def summary(fit: Any) -> Any:
    """The name of its columns' axis, which prints in the corner, says how to read it."""
    pandas, (outputs, columns, coefs, sizes) = import_extra("pandas", "pandas"), ranked_terms(fit)
    if fit._groups:  # the terms of a group stand together
        codes, norms = by_group(fit, columns, sizes)
        places = codes.searchsorted(fit._groups.codes[columns])
        order = np.lexsort((places, -norms[places]))
        outputs, columns, coefs, sizes = outputs[order], columns[order], coefs[order], sizes[order]
    intercepts = np.atleast_1d(fit.intercept)[: 0 if fit.family == "cox" else None]
    names = ["(intercept)"] * len(intercepts) + _labels(fit.feature_names, columns).tolist()
    table = {"coef": np.append(intercepts, coefs)}
    if fit._scales is not None:
        table["standardized"] = np.append(intercepts * np.nan, sizes)
    if fit.family in RATIOS:
        with np.errstate(over="ignore"):
            table[RATIOS[fit.family]] = np.append(intercepts * np.nan, np.exp(coefs))
    if fit._outputs is not None:
        table = {_output_kind(fit): np.append(fit._outputs, fit._outputs[outputs])} | table
    if fit._groups:
        labels = [None] * len(intercepts) + fit.feature_groups[columns].tolist()
        table = {"group": label_array(labels)} | table
        table["group_norm"] = np.append(intercepts * np.nan, norms[places[order]])
    index = pandas.Index(label_array(names), name="feature", tupleize_cols=False)
    frame = pandas.DataFrame(table, index)
    if fit._scales is None:
        frame.columns.name = "ranked by raw size"
    elif fit.family == "binomial":
        frame.columns.name = f"positive class: {short_text(fit.classes[1])}"
    return frame


def of_stability(result: Any) -> Any:
    pandas, frequency = import_extra("pandas", "pandas"), result.frequency[result._ranked]
    index = pandas.Index(_labels(result.feature_names, result._ranked), name="feature")
    table = {"frequency": frequency, "selected": frequency >= result.threshold}
    if result._groups:
        table = {"group": result._groups.labels[result._groups.codes[result._ranked]]} | table
    return pandas.DataFrame(table, index)
