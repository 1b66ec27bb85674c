"""How results print themselves."""

from typing import Any

import numpy as np

from .._cv import SCORES
from .._runtime import Array

# A summary lists this many coefficients or models.
SHOWN = 5
# From this ratio between the columns' standard deviations on, a summary points it out.
UNEQUAL_SCALES = 1e4


def short_text(label: Any) -> str:
    """On one line, whatever characters the user's label holds."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(label))
    return text if len(text) <= 40 else text[:37] + "..."


def short_name(names: Array | None, column: int) -> str:
    return f"x{column}" if names is None else short_text(names[column])


def term_name(model: Any, output: int, column: int) -> str:
    return short_name(model.feature_names, column) + output_tag(model, output)


def output_tag(model: Any, output: int) -> str:
    return "" if model._outputs is None else f" ({short_text(model._outputs[output])})"


def group_codes(result: Any, columns: Array) -> Array:
    """Without `feature_groups`, each column is a group of its own."""
    return result._groups.codes[columns] if result._groups else columns


def by_group(model: Any, columns: Array, sizes: Array) -> tuple[Array, Array]:
    """The groups of some terms' columns, and the norms of their sizes, along the last axis."""
    codes, places = np.unique(group_codes(model, columns), return_inverse=True)
    squares = np.zeros((len(codes), *sizes.shape[:-1]))
    np.add.at(squares, places, sizes.T**2)
    return codes, np.sqrt(squares).T


def first_of_groups(result: Any, columns: Array) -> Array:
    """The first of these columns in each group."""
    if not result._groups:
        return columns
    return columns[np.sort(np.unique(result._groups.codes[columns], return_index=True)[1])]


def group_labels(result: Any, columns: Array) -> Array:
    """The labels of these columns' groups, once each."""
    if result._groups:
        return result._groups.labels[result._groups.codes[first_of_groups(result, columns)]]
    return columns if result.feature_names is None else result.feature_names[columns]


def group_name(model: Any, code: int) -> str:
    return short_name(model._groups.labels if model._groups else model.feature_names, code)


def ranked_terms(fit: Any) -> tuple[Array, ...]:
    """The non-zero coefficients' outputs, columns, values and standardised values, largest first.

    A fit of format version 1 has no scales, and is ranked by its raw values.
    """
    outputs, columns = found = np.atleast_2d(fit.coef).nonzero()
    coefs = np.atleast_2d(fit.coef)[found]
    sizes = coefs if fit._scales is None else coefs * fit._scales[columns]
    order = np.argsort(-np.abs(sizes), kind="stable")
    return outputs[order], columns[order], coefs[order], sizes[order]


def as_shown(result: Any, errors: Array) -> Array:
    """A cross-validation's errors, or the scores that they stand for."""
    return 1 - errors if result.metric in SCORES else errors


def _penalty(result: Any) -> str:
    name = {0.0: "ridge", 1.0: "lasso"}.get(result.l1_ratio, "elastic net")
    if result.l1_ratio:
        name = "joint " * result.joint + "group " * bool(result._groups) + name
    name = name if result.family == "gaussian" else f"{result.family} {name}"
    relax = f", relax={result.relax:g}" if result.relax else ""
    return f"{name}, l1_ratio={result.l1_ratio:g}{relax}, standardize={result.standardize}"


def _outcome(result: Any) -> list[str]:
    """What the model predicts, and what it needs for that."""
    lines = ["  fitted with an offset"] * result.has_offset
    if result.family == "binomial":
        other, positive = map(short_text, result.classes)
        lines.append(f"  positive class: {positive} (against {other})")
    elif (outputs := result._outputs) is not None:
        kind = "classes" if result.responses is None else "responses"
        lines.append(f"  {len(outputs):,} {kind}: {_listed(list(map(short_text, outputs)))}")
    elif result.family == "cox":
        strata = "" if result.strata is None else f", strata: {len(result.strata):,}"
        lines.append(f"  event times: {len(result.event_times):,}{strata}, ties={result.ties}")
    return lines


def _listed(names: list[str]) -> str:
    return ", ".join(names[: 2 * SHOWN]) + ", ..." * (len(names) > 2 * SHOWN)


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
    (outputs, columns, coefs, sizes), intercepts = ranked_terms(fit), np.atleast_1d(fit.intercept)
    terms = [(f"(intercept){output_tag(fit, k)}", value) for k, value in enumerate(intercepts)]
    terms = terms[: 0 if fit.family == "cox" else 2 * SHOWN]
    terms += [(term_name(fit, outputs[k], columns[k]), coefs[k]) for k in range(len(coefs))[:SHOWN]]
    width, share = max((len(name) for name, _ in terms), default=0), _share_name(fit)
    lines = [
        f"Fit: {_penalty(fit)}, lam={fit.lam:.4g}",
        *_outcome(fit),
        f"  {len(columns):,} of {fit.coef.size:,} coefficients are non-zero; "
        f"training {share} {fit.train_r2:z.3f}; gap {_certificate(fit.gap, fit.converged)}",
    ]
    if fit._groups and len(columns):
        codes, norms = by_group(fit, columns, sizes)
        names = [group_name(fit, code) for code in codes[np.argsort(-norms, kind="stable")]]
        lines.append(f"  {len(codes):,} of {len(fit._groups.labels):,} groups: {_listed(names)}")
    lines += [f"  {name:<{width}} {value:>11.4g}" for name, value in terms]
    if len(columns) > SHOWN:
        size = "raw" if fit._scales is None else "standardised"
        lines.append(f"  ... and {len(columns) - SHOWN:,} smaller, by {size} size")
    return "\n".join(lines + _scale_note(fit))


def _share_name(result: Any) -> str:
    return "R^2" if result.family == "gaussian" else "deviance explained"


def describe_path(path: Any) -> str:
    lines = [f"RegularizationPath: {_penalty(path)}, {len(path):,} models", *_outcome(path)]
    if len(path):
        share = f"train {_share_name(path)}".rjust(10)
        lines.append(f"  {'index':>6} {'lam':>10} {'non-zero':>9} {share}")
        for k in np.unique(np.linspace(0, len(path) - 1, SHOWN).round().astype(int)):
            lam, size, r2 = path.lams[k], path.n_nonzero[k], path.train_r2[k]
            lines.append(f"  {k:>6} {lam:>10.4g} {size:>9,} {r2:>z{len(share)}.3f}")
        lines.append(f"  largest gap {_certificate(path.gaps.max(), path.converged)}")
    return "\n".join(lines + _scale_note(path))


def describe_cross_validation(result: Any) -> str:
    path, folds, error = result.path, len(result.fold_errors), f"held-out {result.metric}"
    width, means = max(len(error), 14), as_shown(result, result.mean_error)
    lines = [
        f"CrossValidation: {_penalty(path)}, {folds:,} fold{'s' * (folds > 1)}, {len(path):,} lams",
        *_outcome(path),
        f"  {'':<8} {'lam':>10} {'non-zero':>9} {error:>{width}} {'std error':>10}",
    ]
    for name, k in (("best", result.best_index), ("best_1se", result.best_1se_index)):
        lines.append(
            f"  {name:<8} {path.lams[k]:>10.4g} {path.n_nonzero[k]:>9,} "
            f"{means[k]:>{width}.4g} {result.std_error[k]:>10.2g}"
        )
    if result._tried:
        lines.append(f"  the best of {len(result._tried):,} settings: see searched()")
    if result.at_edge:
        lines.append("  best is at an end of the grid")
    if result.left_out:
        lines.append(f"  {result.left_out:,} relaxed models were left out, having no finite refit")
    if not path.converged:
        lines.append(f"  largest gap {_certificate(path.gaps.max(), False)}")
    return "\n".join(lines + _scale_note(path))


def describe_stability(result: Any) -> str:
    count, kind = len(result.selected_groups), "groups" if result._groups else "columns"
    shown = first_of_groups(result, result._ranked)[: max(SHOWN, count)][: 4 * SHOWN]
    names = [group_name(result, code) for code in group_codes(result, shown)]
    lines = [
        f"Stability: the first {result.max_nonzero:,} {kind} on {result.n_subsamples:,} halves",
        f"  {count:,} at or over the threshold of {result.threshold:g}; "
        f"expect at most {result.false_positives:.3g} false selections",
    ]
    for rank, (name, column) in enumerate(zip(names, shown, strict=True)):
        mark = "  selected" * (rank < count)
        lines.append(f"  {name:<{max(map(len, names))}} {result.frequency[column]:>6.2f}{mark}")
    return "\n".join(lines + [f"  ... and {count - len(shown):,} more"] * (count > len(shown)))
