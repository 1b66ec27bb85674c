"""How results draw themselves."""

import itertools
import numbers
from typing import Any

import numpy as np

from .._cv import SCORES
from .._input import find_features, number
from .._model import Coefs
from .._runtime import Array, import_extra
from .display import (
    as_shown,
    by_group,
    first_of_groups,
    group_codes,
    group_name,
    ranked_terms,
    short_text,
    term_name,
)

# A plot of a path names this many lines, and a bar chart has this many bars.
LABELLED, BARS = 8, 25
# More lines than this are a grey smear that only slows the drawing.
DRAWN = 500
# Matplotlib's own colours, without the grey that unlabelled lines have.
COLOURS = [
    f"tab:{name}"
    for name in ("blue", "orange", "green", "red", "purple", "brown", "pink", "olive", "cyan")
]
# Errors that span this ratio get a logarithmic axis.
WIDE_RANGE = 30
# That axis ends at this multiple of the first model's error, so that the minimum stays visible.
OVERFITTED = 3
METRIC_NAMES = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "deviance": "mean deviance",
    "error_rate": "error rate",
    "auc": "area under the ROC curve",
}
# Users' names stay the text that they are, with any "$".
AS_TEXT = {"parse_math": False, "usetex": False}
BESIDE = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False, "fontsize": "small"}


def _axes(ax: Any, **figure: Any) -> Any:
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained", **figure)[1]


def _lam_axes(ax: Any, path: Any, rivals: Any = ()) -> Any:
    """Axes on which lam falls to the right, so that models grow as one reads.

    The path's sizes stand on top. The grids of any `rivals` may make the axis longer than its own.
    """
    ax, lams = _axes(ax), path.lams
    if lams.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=min(lams[lams > 0], default=1.0))
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("penalty strength (lam)")
    if len(lams):
        # Evenly along the axis, which a refined grid is not.
        places = ax.xaxis.get_transform().transform(lams)
        span = np.ptp(ax.xaxis.get_transform().transform(np.concatenate([lams, *rivals])))
        wanted = np.linspace(places.min(), places.max(), 1 + int(6 * np.ptp(places) / (span or 1)))
        ticks = np.unique(np.abs(places - wanted[:, None]).argmin(axis=1))
        top = ax.secondary_xaxis("top")
        top.set_xticks(lams[ticks], [f"{size:,}" for size in path.n_nonzero[ticks]])
        top.tick_params(which="minor", top=False, labeltop=False)
        top.set_xlabel("features in the model")
    return ax


def _styles() -> Any:
    pairs = itertools.product(("-", "--", ":", "-."), COLOURS)
    return itertools.cycle({"linestyle": style, "color": colour} for style, colour in pairs)


def _coefficient_label(model: Any, standardized: bool) -> str:
    units = {"poisson": " (log rate ratio)", "cox": " (log hazard ratio)"}.get(model.family, "")
    if model.family == "binomial":
        units = f" (log odds of {short_text(model.classes[1])})"
    return "standardised " * standardized + "coefficient" + units


def _is_grouped(model: Any) -> bool:
    """Whether it is drawn by group: with one norm for all of a group's columns and outputs."""
    return bool(model._groups) or (model.joint and model._outputs is not None)


def _norm_label(model: Any, standardized: bool) -> str:
    owner = "group" if model._groups else "feature"
    return f"norm of a {owner}'s {'standardised ' * standardized}coefficients"


def _lines(coefs: Coefs, named: Array) -> tuple[Array, Array, Array]:
    """Each line's output, column and values. A `named` column that never enters has one too."""
    columns = np.union1d(coefs.columns, named)
    values = coefs.on(columns)
    drawn: Any = values.any(axis=0)
    drawn[0] |= np.isin(columns, named) & ~drawn.any(axis=0)
    outputs, places = drawn.nonzero()
    return outputs, columns[places], values[:, outputs, places]


def _named_lines(path: Any, features: Any) -> Array:
    """The columns that the caller names. A group's label stands for its columns, and wins."""
    if features is None:
        return np.zeros(0, int)
    keys = [features] if isinstance(features, str | numbers.Integral) else list(features)
    labels = path._groups.labels.tolist() if path._groups else []
    groups = {label: k for k, label in enumerate(labels)}
    return np.array(
        [
            (path._groups.codes == groups[key]).argmax()
            if key in groups
            else find_features([key], path.feature_names, path._coefs.width)[0]
            for key in keys
        ],
        int,
    )


def coefficients(path: Any, ax: Any, lam: Any, features: Any) -> Any:
    lam, named = None if lam is None else number("lam", lam, 0.0), _named_lines(path, features)
    ax, order = _lam_axes(ax, path), np.argsort(-path.lams)
    lams, (outputs, columns, coefs) = path.lams[order], _lines(path._coefs[order], named)
    sizes = coefs * path._scales[columns]
    shown, label = sizes if path.standardize else coefs, _coefficient_label(path, path.standardize)
    if is_grouped := _is_grouped(path):
        shown, (columns, sizes) = by_group(path, columns, shown)[1], by_group(path, columns, sizes)
        named, label = group_codes(path, named), _norm_label(path, path.standardize)
    ranked = np.argsort(-np.abs(sizes).sum(axis=0), kind="stable")
    if features is not None:
        labelled = [line for column in named for line in (columns == column).nonzero()[0]]
    elif lam is not None and len(lams):
        there = np.abs(sizes[np.abs(np.log(lams + 1e-300) - np.log(lam + 1e-300)).argmin()])
        labelled = list(np.argsort(-there, kind="stable")[: np.count_nonzero(there)][:LABELLED])
    else:
        labelled = list(ranked[:LABELLED])

    others = ranked[~np.isin(ranked, labelled)][:DRAWN]
    if others.size:
        ax.plot(lams, shown[:, others], color="0.78", linewidth=0.6)
    styled = zip(labelled, _styles(), strict=False)
    if lines := [ax.plot(lams, shown[:, k], linewidth=1.8, **style)[0] for k, style in styled]:
        legend = ax.legend(lines, ["name"] * len(lines), **BESIDE)
        # Set afterwards, because a legend drops a label that begins with "_".
        for text, line in zip(legend.get_texts(), labelled, strict=True):
            own = columns[line]
            name = group_name(path, own) if is_grouped else term_name(path, outputs[line], own)
            text.set(text=name, **AS_TEXT)
    ax.axhline(0.0, color="black", linewidth=0.6)
    if lam is not None:
        ax.axvline(lam, color="black", linestyle="--", linewidth=1)
    ax.set_ylabel(label, **AS_TEXT)
    return ax


def errors(result: Any, ax: Any) -> Any:
    """The winner has its standard error, and stands beside its training error or its rivals."""
    tried, shown = result._tried or (result,), []
    ax = _lam_axes(ax, result.path, [curve.lams for curve in tried])
    varied = [name for name in ("l1_ratio", "relax") if len({getattr(r, name) for r in tried}) > 1]
    for curve, style in zip(tried, _styles(), strict=False):
        order, settings = np.argsort(-curve.lams), {name: getattr(curve, name) for name in varied}
        lams, mean = curve.lams[order], as_shown(curve, curve.mean_error[order])
        wins = all(getattr(result, name) == value for name, value in settings.items())
        label = ", ".join(f"{name} {value:g}" for name, value in settings.items()) or "held-out"
        ax.plot(lams, mean, label=label, linewidth=2 if wins else 1, **style)
        shown.append(mean)
        if wins:
            spread = curve.std_error[order]
            band = {"color": style["color"], "alpha": 0.2, "linewidth": 0}
            ax.fill_between(lams, mean - spread, mean + spread, label="± 1 standard error", **band)
        if not varied:
            shown.append(training := as_shown(curve, curve.train_error[order]))
            ax.plot(lams, training, label="training", color=COLOURS[1])
    for name, line in (("best", "--"), ("best_1se", ":")):
        model = getattr(result, name)
        label = f"{name}: {len(model.support):,} non-zero"
        ax.axvline(model.lam, color="black", linestyle=line, linewidth=1, label=label)
    held_out = np.concatenate(shown if varied else shown[:1])
    if result.metric not in SCORES and 0 < WIDE_RANGE * held_out.min() < held_out.max():
        ax.set_yscale("log")
        # Training errors may fall for ever, and an overfitted model's held-out error rise.
        bottom = max(np.concatenate(shown).min(), held_out.min() / 10) / 1.3
        top = OVERFITTED * result.mean_error[result.lams.argmax()]
        ax.set_ylim(bottom, top if top < held_out.max() else None)
    ax.set_ylabel(METRIC_NAMES.get(result.metric, result.metric), **AS_TEXT)
    ax.legend(**BESIDE if varied else {"fontsize": "small"})
    return ax


def _bars(ax: Any, names: list[str], values: Array, colours: Any, total: int, result: Any) -> Any:
    what = "group" if result._groups else "feature"
    ax = _axes(ax, figsize=(6.4, 1.2 + 0.2 * max(len(names), 5)))
    ax.barh(np.arange(len(names)), values, color=colours)
    ax.set_yticks(np.arange(len(names)), names, **AS_TEXT)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.set_ylabel(what if total == len(names) else f"the first {len(names)} of {total:,} {what}s")
    return ax


def terms(fit: Any, ax: Any) -> Any:
    outputs, columns, _, sizes = ranked_terms(fit)
    names = [term_name(fit, *pair) for pair in zip(outputs[:BARS], columns, strict=False)]
    label = _coefficient_label(fit, fit._scales is not None)
    if _is_grouped(fit):
        codes, norms = by_group(fit, columns, sizes)
        order, label = np.argsort(-norms, kind="stable"), _norm_label(fit, True)
        names, sizes = [group_name(fit, code) for code in codes[order[:BARS]]], norms[order]
    colours = [COLOURS[0 if size > 0 else 1] for size in sizes[:BARS]]
    ax = _bars(ax, names, sizes[:BARS], colours, len(sizes), fit)
    ax.axvline(0.0, color="black", linewidth=0.6)
    ax.set_xlabel(label, **AS_TEXT)
    return ax


def frequencies(result: Any, ax: Any) -> Any:
    columns = first_of_groups(result, result._ranked[: np.count_nonzero(result.frequency)])
    names = [group_name(result, code) for code in group_codes(result, columns[:BARS])]
    values = result.frequency[columns[:BARS]]
    colours = np.where(values >= result.threshold, COLOURS[0], "0.78")
    ax = _bars(ax, names, values, colours, len(columns), result)
    ax.axvline(result.threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    ax.set(xlim=(0, 1), xlabel="share of the halves that select it")
    ax.legend(loc="lower right", fontsize="small")
    return ax
