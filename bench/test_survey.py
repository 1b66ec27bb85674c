"""The surveys: fastreg against the fastest peer, on drawn problems. `--seed` draws others."""

import functools
import itertools
from functools import partial

import cases
import numpy as np
import peers
import pytest
import scipy.sparse
import survey
import survey_models
from sklearn.model_selection import KFold

import fastreg

PROBLEMS = 100
# A problem counts if its fastest peer takes between these times, in seconds.
SHORTEST, LONGEST = 1e-3, 6.0
# A peer whose objective is further than this above the optimum is tightened, twice at most.
EXCESS, TIGHTENINGS = 0.01, (1, 1e-2, 1e-4)


def ours(problem):
    if problem.call.endswith("estimator"):
        return survey.estimator(fastreg, problem)
    name, options, lams = problem.call.partition(",")[0], problem.options, problem.lams
    options = options | ({"folds": KFold(survey.FOLDS)} if name == "cv" else {})
    function = getattr(fastreg, name + "_each" * (problem.responses > 1))
    return function(problem.X, problem.Y, lams[0] if name == "fit" else lams, **options)


def peers_for(problem):
    if problem.call.endswith("estimator"):
        return ["scikit-learn"]
    plain = problem.storage == "dense" and problem.option in ("", "positive")
    fits = problem.factors is None if len(problem.lams) == 1 else plain
    names = ["glmstar", *["adelie"] * (problem.option != "positive")]
    return names + ["scikit-learn"] * fits


def excess(problem, coefs, optimum):
    """The worst objective / optimum - 1 of these models. A path that stopped early has no bound."""
    weights = np.ones(problem.n) if problem.weights is None else problem.weights
    factors = np.ones(problem.p) if problem.factors is None else problem.factors

    def objectives(coefs):
        coefs, share = scipy.sparse.csr_array(coefs), problem.l1_ratio
        residuals = problem.Y[:, :1] - problem.X @ coefs.toarray().T
        residuals -= np.average(residuals, axis=0, weights=weights)
        penalties = (share * abs(coefs) + (1 - share) / 2 * coefs.power(2)) @ factors
        return np.average(residuals**2, axis=0, weights=weights) / 2 + problem.lams * penalties

    if coefs is None:
        return 0.0
    complete = coefs.shape[0] == len(problem.lams)
    return np.max(objectives(coefs) / objectives(optimum)) - 1 if complete else np.inf


def race_of_squared_error(problem):
    """Our call, the peers' names and function, and the measure of their output."""
    optimum = fastreg.path(problem.X, problem.Y[:, 0], problem.lams, **problem.options).coefs
    measure = partial(excess, problem, optimum=optimum)
    return partial(ours, problem), peers_for(problem), "of_survey", measure


def race_of_other_model(problem):
    name, lams = problem.call.partition(",")[0], problem.lams
    names = {"multinomial": ["glmstar"], "groups": ["adelie"]}.get(problem.model)
    if name == "estimator":
        call, names = partial(survey_models.estimator, fastreg, problem), ["scikit-learn"]
    else:
        options = problem.options | (
            {"folds": survey_models.folds(problem)} if name == "cv" else {}
        )
        asked = lams[0] if name == "fit" else lams
        call = partial(getattr(fastreg, name), problem.X, problem.y, asked, **options)

    @functools.cache
    def optimum():
        best = fastreg.path(problem.X, problem.y, lams, **problem.options)
        return problem.objectives(best.coefs_sparse, best.intercepts)

    def measure(output):
        complete = output[0].shape[0] == len(lams)
        return np.max(problem.objectives(*output) / optimum()) - 1 if complete else np.inf

    return call, names or ["adelie", "glmstar"], "of_model_survey", measure


def peer_time(run, measure):
    """Infinite if the peer stays far from the optimum, crashes, or takes too long."""
    for tighter in TIGHTENINGS:
        try:
            began, output = peers.clock(), run(tighter)
            first = peers.clock() - began
            if measure(output) <= EXCESS:
                again = partial(run, tighter)
                return min(first, cases.best_time(again, 0.2)) if first < 0.5 else first
        except TimeoutError, EOFError:
            break
    return np.inf


def next_race(problems, race_of):
    """The next problem that counts, with the times of fastreg and of the fastest peer, in ms."""
    for problem in problems:
        (call, names, function, measure), times = race_of(problem), {}
        for name in names:
            limit = min([LONGEST, *(1.5 * seconds + 0.5 for seconds in times.values())])
            run = partial(peers.call, function, name, problem, limit=limit)
            times[name] = peer_time(run, measure)
        name, seconds = min(times.items(), key=lambda item: item[1])
        if SHORTEST <= seconds <= LONGEST:
            return str(problem), {"fastreg": 1e3 * cases.best_time(call, 0.2), name: 1e3 * seconds}


@pytest.fixture(scope="module")
def problems(pytestconfig):
    seed = pytestconfig.getoption("--seed")
    return {
        kind: map(partial(kind.draw, seed), itertools.count()) for kind in (survey, survey_models)
    }


@pytest.mark.parametrize("number", range(PROBLEMS))
def test_survey(record, problems, number):
    record("The survey", number, *next_race(problems[survey], race_of_squared_error))


@pytest.mark.parametrize("number", range(PROBLEMS))
def test_other_models(record, problems, number):
    race = next_race(problems[survey_models], race_of_other_model)
    record("The survey of other models", number, *race)
