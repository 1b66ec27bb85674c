"""`cv`, for a list of responses."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._assembly import callers_order, make_path, warn_unless_converged
from .._checks import flag, floats
from .._options import (
    Options,
    given_lams,
    l1_share,
    make_grid,
    running_with,
    size_limit,
)
from .._problem import Problem, Solution, joined
from .._responses import Response, read_data
from .._runtime import split
from .._types import Array
from ..results import CrossValidation
from .folds import Folds, make_splits
from .held_out import Trial
from .scoring import Metric, error_table, few
from .search import Search, run_searches

# Responses searched together. More share more passes over X, and hold more predictions.
RESPONSES_AT_ONCE = 64


class Tuning(NamedTuple):
    """The arguments that are `cv`'s own."""

    lams: Any
    n_lams: int
    lam_min_ratio: float | None
    max_nonzero: int | None
    folds: Any
    groups: Any
    metric: str | Callable[[Array, Array], Any]
    refine: bool
    random_state: Any


def l1_shares(value: Any) -> list[float]:
    shares = [l1_share(share) for share in floats("l1_ratio", value).ravel()]
    if not shares:
        raise ValueError("l1_ratio is empty. Pass at least one value from 0 to 1.")
    return shares


def cv_all(
    X: Any, Y: Any, nan_policy: str | None, tuning: Tuning, options: Options
) -> list[CrossValidation]:
    asked, limit = given_lams(tuning.lams), size_limit(tuning.max_nonzero)
    shares, metric = list(dict.fromkeys(l1_shares(options["l1_ratio"]))), Metric(tuning.metric)
    refine, by_row = flag("refine", tuning.refine), {"folds": tuning.folds, "groups": tuning.groups}
    problem, responses = read_data(X, Y, nan_policy, options, **by_row)
    ys = np.squeeze([y for y, _ in responses], 0 if len(responses) == 1 else ()).T
    splits = make_splits(tuning.folds, tuning.groups, X, ys, problem.weights, tuning.random_state)

    def search(response: Response, folds: Folds, l1_ratio: float) -> Search:
        y, rows = response
        grid = make_grid(problem, rows.weights, asked, tuning.n_lams, tuning.lam_min_ratio)
        empty = problem.center(y, rows)[1][:, None]
        return Search(
            [Trial(y, folds, l1_ratio, limit)],
            [grid],
            lambda results: error_table(results[0], metric),
            _mean_loss(metric, response, empty)[0],
            grows=asked is None and tuning.lam_min_ratio is None,
            squared=metric.is_squared,
        )

    results, solved = [], list[Any]()
    with running_with(options):
        for part in split(len(responses), -(-len(responses) // RESPONSES_AT_ONCE)):
            row_sets = dict.fromkeys(rows for _, rows in responses[part])
            folds = {rows: Folds(splits, problem.weights, rows) for rows in row_sets}
            table = [[search(r, folds[r.rows], share) for share in shares] for r in responses[part]]
            run_searches(problem, [s for searches in table for s in searches], refine)
            for searches in table:
                tried = [
                    _summarise(problem, s, metric, None if refine else asked) for s in searches
                ]
                winner = int(np.argmin([result.mean_error.min() for result in tried]))
                searches[winner].warn_at_edge()
                results.append(
                    replace(tried[winner], _tried=tuple(tried)) if tried[1:] else tried[0]
                )
                solved += [c for s in searches for c in s.certificates()] + [r.path for r in tried]
    warn_unless_converged(problem, solved)
    return results


def _mean_loss(metric: Metric, response: Response, residuals: Array) -> Array:
    live = response.rows.weights > 0
    return response.rows.weights[live] @ metric.losses(response.y[live], residuals[live])


def _training_errors(
    problem: Problem, response: Response, metric: Metric, models: Solution
) -> Array:
    if metric.is_squared:
        return models.rss
    y, design = problem.center(*response)[1], problem.design
    parts = (
        models[part].residuals(design, slice(None), y) for part in few(len(models.lams), len(y))
    )
    return np.concatenate([_mean_loss(metric, response, residuals) for residuals in parts])


def _summarise(problem: Problem, search: Search, metric: Metric, asked: Any) -> CrossValidation:
    trial, (mean, spread), best = search.trials[0], search.table[:2], search.best
    folds, response = trial.folds, Response(trial.y, trial.folds.everything)
    within = int((mean <= mean[best] + spread[best]).argmax())
    order = callers_order(search.lams[0], asked)
    order = np.arange(len(mean)) if order is None else order
    models = joined([results[0].solution for results in search.rounds])
    if not np.array_equal(search.order[order], np.arange(len(mean))):
        models = models[search.order[order]]

    result, place = search.locate(best)
    sums = np.bincount(folds.rows, result.residuals(slice(place, place + 1))[:, 0], len(trial.y))
    return CrossValidation(
        make_path(problem, *response, trial.l1_ratio, models),
        mean[order],
        spread[order],
        _training_errors(problem, response, metric, models),
        search.table[2:, order],
        trial.y - sums / np.where(folds.times_tested, folds.times_tested, np.nan),
        result.selection_frequency(place),
        metric.name,
        int((order == best).argmax()),
        int((order == within).argmax()),
    )
