"""`cv`, for a list of responses."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ._cv import HeldOut, Metric, Search, Trial, run_searches
from ._fitting import callers_order, make_path, warn_unless_converged
from ._input import flag, path_task, read_data, read_lams, read_penalties, read_splits
from ._model import Folds, Loss, Penalty, Problem, concatenate
from ._output.prediction import without_lone_output
from ._runtime import Array, split
from ._solvers.dispatch import Solver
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
    splits = read_splits(
        options, X, y, problem.weights, stratify=family.has_classes or family.name == "cox"
    )
    grows = asked is None and options["lam_min_ratio"] is None

    def search(loss: Loss, folds: Folds, penalty: Penalty) -> Search:
        trial = Trial(path_task(problem, loss, penalty, asked, options), folds)
        return Search([trial], metric.table, metric.of_empty_model(loss), grows, metric.is_deviance)

    asked_order = None if refine else asked  # a refined grid is reported in falling order
    results, solved = [], list[Any]()
    for part in split(len(losses), -(-len(losses) // RESPONSES_AT_ONCE)):
        row_sets = dict.fromkeys(loss.rows for loss in losses[part])
        folds = {rows: Folds(splits, problem.weights, rows) for rows in row_sets}
        own = [(loss, folds[loss.rows]) for loss in losses[part]]
        table = [[search(*pair, penalty) for penalty in penalties] for pair in own]
        run_searches(Solver(problem, folds), [s for row in table for s in row], refine)
        for searches in table:
            tried = [_summarise(problem, s, metric, asked_order) for s in searches]
            winner = int(np.argmin([result.mean_error.min() for result in tried]))
            searches[winner].warn_at_edge()
            results.append(replace(tried[winner], _tried=tuple(tried) if tried[1:] else ()))
            solved += [c for s in searches for c in s.trials[0].certificates]
            solved += [result.path for result in tried]
    warn_unless_converged(problem, solved)
    return results


def _summarise(problem: Problem, search: Search, metric: Metric, asked: Any) -> CrossValidation:
    trial, (mean, spread), best = search.trials[0], search.table[:2], search.best
    within = int((mean <= mean[best] + spread[best]).argmax())
    order = callers_order(search.lams[0], asked)
    order = np.arange(len(mean)) if order is None else order
    rounds = [results[0] for results in search.rounds]
    models = concatenate([result.solution for result in rounds])
    train_error = np.concatenate([metric.training_errors(result) for result in rounds])
    if not np.array_equal(places := search.order[order], np.arange(len(mean))):
        models = models[places]

    (result, place), folds = search.locate(best), trial.folds
    return CrossValidation(
        make_path(problem, trial.task, models),
        mean[order],
        spread[order],
        train_error[places],
        search.table[2:, order],
        _out_of_fold(result, place),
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
