"""`cv`, for a list of responses."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ._cv import HeldOut, Metric, Search, Trial, run_searches
from ._fitting import callers_order, make_path, no_refit_message, warn_unless_converged
from ._input import flag, path_task, read_data, read_lams, read_penalties, read_relaxes, read_splits
from ._model import Folds, Loss, Penalty, Problem, concatenate
from ._output.prediction import without_lone_output
from ._runtime import Array, split
from ._solvers.dispatch import Solver
from .exceptions import NoOptimumWarning, _warn
from .results import CrossValidation

# Responses searched together. More share more passes over X, and hold more predictions.
RESPONSES_AT_ONCE = 64


def cv_all(X: Any, Y: Any, lams: Any, options: Mapping[str, Any]) -> list[CrossValidation]:
    asked = read_lams(lams)
    problem, Y, losses = read_data(X, Y, options)
    family, refine = losses[0].family, flag("refine", options["refine"])
    metric = Metric(options["metric"], family)
    penalties = list({each.l1_ratio: each for each in read_penalties(problem, options)}.values())
    y = np.where(np.isnan(Y), 0.0, Y).T.squeeze(1 if len(Y) == 1 else ())
    splits = read_splits(options, X, y, problem.weights, family.stratifies)
    shares = read_relaxes(options["relax"])
    grows = asked is None and options["lam_min_ratio"] is None

    def search(loss: Loss, folds: Folds, penalty: Penalty) -> Search:
        trial = Trial(path_task(problem, loss, penalty, asked, options, shares), folds)
        empty = metric.of_empty_model(loss)
        score = partial(_errors_by_share, metric, shares, empty)
        return Search([trial], score, empty, grows, metric.is_deviance)

    asked_order = None if refine else asked  # a refined grid is reported in falling order
    results, solved = [], list[Any]()
    for part in split(len(losses), -(-len(losses) // RESPONSES_AT_ONCE)):
        row_sets = dict.fromkeys(loss.rows for loss in losses[part])
        folds = {rows: Folds(splits, problem.weights, rows) for rows in row_sets}
        own = [(loss, folds[loss.rows]) for loss in losses[part]]
        table = [[search(*pair, penalty) for penalty in penalties] for pair in own]
        run_searches(Solver(problem, folds), [s for row in table for s in row], refine)
        for searches in table:  # one response's
            results.append(_best_of(problem, searches, metric, shares, asked_order))
            solved += [c for s in searches for c in s.trials[0].certificates]
            solved += [result.path for result in results[-1]._tried or results[-1:]]
    warn_unless_converged(problem, solved)
    return results


def _errors_by_share(
    metric: Metric, shares: list[float], empty: float, results: list[HeldOut]
) -> Array:
    """The least mean error of any share, which steers the search; then each one's `Metric.table`.

    A relaxed model that is left out has infinite errors, which stay with it as rounds are merged.
    """
    (result,) = results
    tables = np.array([metric.table(result.relaxed(share)) for share in shares])
    if result.refit_error:
        tables[np.nonzero(shares)[0], :, result.n_refits :] = np.inf
    least = tables[:, 0].min(axis=0)
    return np.vstack([np.where(least == np.inf, empty, least), *tables])


def _best_of(
    problem: Problem, searches: list[Search], metric: Metric, shares: list[float], asked: Any
) -> CrossValidation:
    """One response's best `l1_ratio` and `relax`, from a search for each `l1_ratio`."""
    tried, left_out = list[tuple[CrossValidation, Search]](), 0
    for search in searches:
        tables = search.table[1:].reshape(len(shares), -1, search.table.shape[1])
        for share, table in zip(shares, tables, strict=True):
            count = int(np.append(table[0] == np.inf, True).argmax()) if share else len(table[0])
            left_out += len(table[0]) - count
            if count:
                result = _summarise(problem, search, metric, asked, share, table[:, :count])
                tried.append((result, search))
    if left_out:
        first = next(r for search in searches for (r,) in search.rounds if r.refit_error)
        cause = no_refit_message(first.trial.task, first.lams[first.n_refits], first.refit_error)
        if not tried:
            raise ValueError(f"{cause} Use larger lams, or relax=0.")
        _warn(f"{left_out:,} relaxed models were left out. {cause}", NoOptimumWarning)
    winner, search = min(tried, key=lambda pair: pair[0].mean_error.min())
    search.warn_at_edge()
    every = tuple(result for result, _ in tried) if tried[1:] else ()
    return replace(winner, _tried=every, left_out=left_out)


def _summarise(
    problem: Problem, search: Search, metric: Metric, asked: Any, share: float, table: Array
) -> CrossValidation:
    trial, (mean, spread), best = search.trials[0], table[:2], int(table[0].argmin())
    within = int((mean <= mean[best] + spread[best]).argmax())
    order = callers_order(search.lams[0, : len(mean)], asked)
    order = np.arange(len(mean)) if order is None else order
    rounds = [results[0].relaxed(share) for results in search.rounds]
    models = concatenate([result.solution for result in rounds])
    train_error = np.concatenate([metric.training_errors(result) for result in rounds])
    if not np.array_equal(places := search.order[order], np.arange(len(models.lams))):
        models = models[places]

    (result, place), folds = search.locate(best), trial.folds
    return CrossValidation(
        make_path(problem, trial.task, models, share),
        mean[order],
        spread[order],
        train_error[places],
        table[2:, order],
        _out_of_fold(result.relaxed(share), place),
        result.selections(place)[: problem.width] / len(folds),
        metric.name,
        int((order == best).argmax()),
        int((order == within).argmax()),
    )


def _out_of_fold(result: HeldOut, place: int) -> Array:
    """Each row's mean held-out prediction by one model."""
    folds, predictors = result.trial.folds, result.predictors(slice(place, place + 1))
    outputs = result.trial.task.loss.predictions(folds.rows, predictors)[:, 0].T
    sums = np.array([np.bincount(folds.rows, each, len(folds.times_tested)) for each in outputs])
    return without_lone_output((sums / np.where(folds.times_tested, folds.times_tested, np.nan)).T)
