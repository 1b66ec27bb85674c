"""How results draw themselves."""

from typing import Any

import numpy as np

from .._runtime import Array, import_extra
from .display import as_shown, short_name, short_text

# A plot of a path names this many lines.
LABELLED = 8
# More lines than this are a grey smear that only slows the drawing.
DRAWN = 500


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


def coefficients(path: Any, ax: Any) -> Any:
    ax, order = _lam_axes(ax, path.lams), np.argsort(-path.lams)
    lams, values = path.lams[order], path._columns(path.entry_order)[order]
    outputs, places = values.any(axis=0).nonzero()
    coefs, columns = values[:, outputs, places], path.entry_order[places]
    # Leading features are those with the most standardised weight along the whole path.
    weight = np.abs(coefs).sum(axis=0) * path._scales[columns]
    ranked = np.argsort(-weight, kind="stable")
    if len(ranked) > LABELLED:
        ax.plot(lams, coefs[:, ranked[LABELLED:DRAWN]], color="0.78", linewidth=0.6)
    leading = [ax.plot(lams, coefs[:, k], linewidth=1.8)[0] for k in ranked[:LABELLED]]
    if leading:
        beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
        legend = ax.legend(leading, ["name"] * len(leading), fontsize="small", **beside)
        for text, line in zip(legend.get_texts(), ranked, strict=False):
            name = short_name(path.feature_names, columns[line])
            if path.family == "multinomial":
                name += f" ({short_text(path.classes[outputs[line]])})"
            # Set afterwards, so that a name with "$" or a leading "_" stays the text that it is.
            text.set(text=name, parse_math=False, usetex=False)
    ax.axhline(0.0, color="black", linewidth=0.6)
    label = "coefficient (log hazard ratio)" if path.family == "cox" else "coefficient"
    if path.family == "binomial":
        label += f" (log odds of {short_text(path.classes[1])})"
    ax.set_ylabel(label, parse_math=False, usetex=False)
    return ax


def errors(result: Any, ax: Any) -> Any:
    ax, order = _lam_axes(ax, result.lams), np.argsort(-result.lams)
    lams, mean, spread = result.lams[order], result.mean_error[order], result.std_error[order]
    mean, training = as_shown(result, mean), as_shown(result, result.train_error[order])
    (line,) = ax.plot(lams, mean, label="held-out")
    band = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0, "label": "± 1 standard error"}
    ax.fill_between(lams, mean - spread, mean + spread, **band)
    ax.plot(lams, training, label="training")
    for name, style in (("best", "--"), ("best_1se", ":")):
        model = getattr(result, name)
        label = f"{name}: {len(model.support):,} non-zero"
        ax.axvline(model.lam, color="black", linestyle=style, linewidth=1, label=label)
    ax.set_ylabel(result.metric, parse_math=False)
    ax.legend(fontsize="small")
    return ax
