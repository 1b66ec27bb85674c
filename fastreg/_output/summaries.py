"""How results print."""

from typing import Any

import numpy as np

from .._runtime import Array

SHOWN = 5
# From this ratio between the columns' standard deviations on, a summary points it out.
UNEQUAL_SCALES = 1e4


def labels(names: Array | None, columns: Array) -> Array:
    return columns if names is None else names[columns]


def display_name(names: Array | None, column: int) -> str:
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


def of_fit(fit: Any) -> str:
    largest = fit.support[np.argsort(-np.abs(fit.coef[fit.support]), kind="stable")[:SHOWN]]
    terms = [("(intercept)", fit.intercept)]
    terms += [(display_name(fit.feature_names, column), fit.coef[column]) for column in largest]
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


def of_path(path: Any) -> str:
    lines = [f"RegularizationPath: {_penalty(path)}, {len(path):,} models"]
    if len(path):
        lines.append(f"  {'index':>6} {'lam':>10} {'non-zero':>9} {'train R^2':>10}")
        for k in np.unique(np.linspace(0, len(path) - 1, SHOWN).round().astype(int)):
            lam, size, r2 = path.lams[k], path.n_nonzero[k], path.train_r2[k]
            lines.append(f"  {k:>6} {lam:>10.4g} {size:>9,} {r2:>z10.3f}")
        lines.append(f"  largest gap {_certificate(path.gaps.max(), path.converged)}")
    return "\n".join(lines + _scale_note(path))


def of_cross_validation(result: Any) -> str:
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
