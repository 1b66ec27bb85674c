"""The survey: fastreg against the fastest peer, on drawn problems. `--seed` draws others."""

import itertools
from functools import partial

import cases
import numpy as np
import peers
import pytest
import scipy.sparse
import survey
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


def peer_time(problem, name, optimum, limit):
    """The peer is stopped if one run takes longer than the `limit`."""
    for tighter in TIGHTENINGS:
        run = partial(peers.call, "of_survey", name, problem, tighter, limit=limit)
        try:
            began, coefs = peers.clock(), run()
            first = peers.clock() - began
            if excess(problem, coefs, optimum) <= EXCESS:
                return min(first, cases.best_time(run, 0.2)) if first < 0.5 else first
        except TimeoutError:
            break
    return np.inf


def fastest_peer(problem):
    optimum = fastreg.path(problem.X, problem.Y[:, 0], problem.lams, **problem.options).coefs
    times = {}
    for name in peers_for(problem):
        limit = min([LONGEST, *(1.5 * seconds + 0.5 for seconds in times.values())])
        times[name] = peer_time(problem, name, optimum, limit)
    return min(times.items(), key=lambda item: item[1])


@pytest.fixture(scope="module")
def problems(pytestconfig):
    return (survey.draw(pytestconfig.getoption("--seed"), index) for index in itertools.count())


@pytest.mark.parametrize("number", range(PROBLEMS))
def test_survey(record, problems, number):
    for problem in problems:
        name, seconds = fastest_peer(problem)
        if SHORTEST <= seconds <= LONGEST:
            break
    times = {"fastreg": cases.best_time(lambda: ours(problem), 0.2), name: seconds}
    record("The survey", number, str(problem), {who: 1e3 * t for who, t in times.items()})
