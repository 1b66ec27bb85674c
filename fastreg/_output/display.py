"""How results print and draw themselves."""

from typing import Any

import numpy as np

from .._runtime import Array, import_extra

# A summary lists this many coefficients or models.
SHOWN = 5
# From this ratio between the columns' standard deviations on, a summary points it out.
UNEQUAL_SCALES = 1e4
# A plot of a path names this many features.
LABELLED = 8
# More lines than this are a grey smear that only slows the drawing.
DRAWN = 500


def labels(names: Array | None, columns: Array) -> Array:
    return columns if names is None else names[columns]


def _short_name(names: Array | None, column: int) -> str:
    """A short label on one line, whatever characters the user's name holds."""
    text = f"x{column}" if names is None else str(names[column])
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return text if len(text) <= 40 else text[:37] + "..."


def _penalty(result: Any) -> str:
    name = {0.0: "ridge", 1.0: "lasso"}.get(result.l1_ratio, "elastic net")
    return f"{name}, l1_ratio={result.l1_ratio:g}, standardize={result.standardize}"


def _certificate(gap: float, converged: bool) -> str:
    return f"{gap:.1e} ({'converged' if converged else 'NOT converged'})"


def _scale_note(result: Any) -> list[str]:
    if result.standardize or result._scales is None:
        return []
    scales = result._scales[result._scales > 0]
    if not scales.size or (ratio := scales.max() / scales.min()) < UNEQUAL_SCALES:
        return []
    return [f"  columns differ in scale by a factor of {ratio:.0e}: consider standardize=True"]


def describe_fit(fit: Any) -> str:
    largest = fit.support[np.argsort(-np.abs(fit.coef[fit.support]), kind="stable")[:SHOWN]]
    terms = [("(intercept)", fit.intercept)]
    terms += [(_short_name(fit.feature_names, column), fit.coef[column]) for column in largest]
    width = max(len(name) for name, _ in terms)
    lines = [
        f"Fit: {_penalty(fit)}, lam={fit.lam:.4g}",
        f"  {len(fit.support):,} of {len(fit.coef):,} coefficients are non-zero; "
        f"training R^2 {fit.train_r2:z.3f}; gap {_certificate(fit.gap, fit.converged)}",
    ]
    lines += [f"  {name:<{width}} {value:>11.4g}" for name, value in terms]
    if len(fit.support) > SHOWN:
        lines.append(f"  ... and {len(fit.support) - SHOWN:,} smaller")
    return "\n".join(lines + _scale_note(fit))


def describe_path(path: Any) -> str:
    lines = [f"RegularizationPath: {_penalty(path)}, {len(path):,} models"]
    if len(path):
        lines.append(f"  {'index':>6} {'lam':>10} {'non-zero':>9} {'train R^2':>10}")
        for k in np.unique(np.linspace(0, len(path) - 1, SHOWN).round().astype(int)):
            lam, size, r2 = path.lams[k], path.n_nonzero[k], path.train_r2[k]
            lines.append(f"  {k:>6} {lam:>10.4g} {size:>9,} {r2:>z10.3f}")
        lines.append(f"  largest gap {_certificate(path.gaps.max(), path.converged)}")
    return "\n".join(lines + _scale_note(path))


def describe_cross_validation(result: Any) -> str:
    path, folds, error = result.path, len(result.fold_errors), f"held-out {result.metric}"
    lines = [
        f"CrossValidation: {_penalty(path)}, {folds:,} fold{'s' * (folds > 1)}, {len(path):,} lams",
        f"  {'':<8} {'lam':>10} {'non-zero':>9} {error:>14} {'std error':>10}",
    ]
    for name, k in (("best", result.best_index), ("best_1se", result.best_1se_index)):
        lines.append(
            f"  {name:<8} {path.lams[k]:>10.4g} {path.n_nonzero[k]:>9,} "
            f"{result.mean_error[k]:>14.4g} {result.std_error[k]:>10.2g}"
        )
    if result.at_edge:
        lines.append("  best is at an end of the grid")
    if not path.converged:
        lines.append(f"  largest gap {_certificate(path.gaps.max(), False)}")
    return "\n".join(lines + _scale_note(path))


def _lam_axes(ax: Any, lams: Array) -> Any:
    """Axes on which lam falls to the right, so that models grow as one reads."""
    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    if lams.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=min(lams[lams > 0], default=1.0))
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("lam")
    return ax


def plot_coefficients(path: Any, ax: Any) -> Any:
    ax, order = _lam_axes(ax, path.lams), np.argsort(-path.lams)
    lams, coefs = path.lams[order], path._columns(path.entry_order)[order]
    # Leading features are those with the most standardised weight along the whole path.
    weight = np.abs(coefs).sum(axis=0) * path._scales[path.entry_order]
    ranked = np.argsort(-weight, kind="stable")
    if len(ranked) > LABELLED:
        ax.plot(lams, coefs[:, ranked[LABELLED:DRAWN]], color="0.78", linewidth=0.6)
    leading = [ax.plot(lams, coefs[:, k], linewidth=1.8)[0] for k in ranked[:LABELLED]]
    if leading:
        beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
        legend = ax.legend(leading, ["name"] * len(leading), fontsize="small", **beside)
        for text, column in zip(legend.get_texts(), path.entry_order[ranked], strict=False):
            # Set afterwards, so that a name with "$" or a leading "_" stays the text that it is.
            text.set(text=_short_name(path.feature_names, column), parse_math=False, usetex=False)
    ax.axhline(0.0, color="black", linewidth=0.6)
    ax.set_ylabel("coefficient")
    return ax


def plot_errors(result: Any, ax: Any) -> Any:
    ax, order = _lam_axes(ax, result.lams), np.argsort(-result.lams)
    lams, mean, spread = result.lams[order], result.mean_error[order], result.std_error[order]
    (line,) = ax.plot(lams, mean, label="held-out")
    band = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0, "label": "± 1 standard error"}
    ax.fill_between(lams, mean - spread, mean + spread, **band)
    ax.plot(lams, result.train_error[order], label="training")
    for name, style in (("best", "--"), ("best_1se", ":")):
        model = getattr(result, name)
        label = f"{name}: {len(model.support):,} non-zero"
        ax.axvline(model.lam, color="black", linestyle=style, linewidth=1, label=label)
    ax.set_ylabel(result.metric, parse_math=False)
    ax.legend(fontsize="small")
    return ax
