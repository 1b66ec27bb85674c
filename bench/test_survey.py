"""The survey: fastreg against the fastest peer, on drawn problems. `--seed` draws others."""

import itertools
import multiprocessing
import time

import cases
import numpy as np
import pandas as pd
import peers
import pytest
import scipy.sparse
import survey
from sklearn import linear_model
from sklearn.model_selection import KFold

import fastreg

PROBLEMS = 100
# A problem counts if its fastest peer takes between these times, in seconds.
SHORTEST, LONGEST = 1e-3, 6.0
# A peer whose objective is further than this above the optimum is tightened, twice at most.
EXCESS, TIGHTENINGS = 0.01, (1, 1e-2, 1e-4)


def estimator(module, problem, tighter=1):
    """Fit the module's estimator. Like every peer, it returns the first response's models."""
    ridge, tuned, lams = not problem.l1_ratio, problem.call == "CV estimator", problem.lams
    settings = {"positive": True} if problem.option == "positive" else {}
    if ridge:
        lams = lams * (problem.n if problem.weights is None else problem.weights.sum())
    else:
        settings |= {"l1_ratio": problem.l1_ratio, "max_iter": 100_000}
    settings |= {"alphas": lams} if tuned else {"alpha": lams[0], "tol": 1e-4 * tighter}
    model = getattr(module, ("Ridge" if ridge else "ElasticNet") + "CV" * tuned)(**settings)
    model.fit(problem.X, problem.Y.squeeze(), problem.weights)
    return None if tuned else np.atleast_2d(model.coef_)[:1]


def ours(problem):
    if problem.call.endswith("estimator"):
        return estimator(fastreg, problem)
    name, options, lams = problem.call.partition(",")[0], problem.options, problem.lams
    options = options | ({"folds": KFold(survey.FOLDS)} if name == "cv" else {})
    function = getattr(fastreg, name + "_each" * (problem.responses > 1))
    return function(problem.X, problem.Y, lams[0] if name == "fit" else lams, **options)


def glmstar(problem, X, y, weights, tighter):
    model = peers.glmstar_model(X, problem.lams, problem.l1_ratio, 1e-7 * tighter)
    model.set_params(fit_intercept=True, penalty_factor=problem.factors)
    if problem.option == "positive":
        model.set_params(lower_limits=0.0)
    if weights is not None:
        model.set_params(response_id="y", weight_id="weight")
        y = pd.DataFrame({"y": y, "weight": weights})
    return model.fit(X, y).coefs_


def adelie(problem, X, y, weights, tighter):
    return peers.adelie.grpnet(
        peers.adelie.matrix.sparse(X) if scipy.sparse.issparse(X) else np.asfortranarray(X),
        peers.adelie.glm.gaussian(y, weights=None if weights is None else weights / weights.sum()),
        lmda_path=problem.lams,
        alpha=problem.l1_ratio,
        penalty=problem.factors,
        tol=1e-7 * tighter,
        early_exit=False,
        progress_bar=False,
        n_threads=2 if X.size > 3e6 else 1,
    ).betas


def scikit_learn_path(problem, X, y, weights, tighter):
    settings = {"positive": problem.option == "positive", "tol": 1e-4 * tighter}
    X, y = X - X.mean(axis=0), y - y.mean()
    return linear_model.enet_path(
        X, y, l1_ratio=problem.l1_ratio, alphas=problem.lams, max_iter=100_000, **settings
    )[1].T


def looped(solver, problem):
    """The peer on each response and, for `cv`, on each fold by hand."""

    def run(tighter):
        X, weights = problem.X, problem.weights
        for train, test in KFold(survey.FOLDS).split(X) if problem.call == "cv" else ():
            part, some = X[train], None if weights is None else weights[train]
            for y in problem.Y.T:
                X[test] @ solver(problem, part, y[train], some, tighter).T
        return [solver(problem, X, y.copy(), weights, tighter) for y in problem.Y.T][0]  # noqa: RUF015

    return run


def peers_for(problem):
    found, single = {}, len(problem.lams) == 1
    if problem.call.endswith("estimator") or (single and problem.factors is None):
        found["scikit-learn"] = lambda tighter: estimator(linear_model, problem, tighter)
    if not problem.call.endswith("estimator"):
        found["glmstar"] = looped(glmstar, problem)
        if problem.option != "positive":
            found["adelie"] = looped(adelie, problem)
        if not single and problem.storage == "dense" and problem.option in ("", "positive"):
            found["scikit-learn"] = looped(scikit_learn_path, problem)
    return found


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


def peer_time(problem, peer, optimum, limit):
    """In a process of its own, which is stopped if one run takes longer than the `limit`."""

    def measure(pipe):
        for tighter in TIGHTENINGS:
            pipe.send("started")
            began, coefs = time.perf_counter(), peer(tighter)
            first = time.perf_counter() - began
            pipe.send("ended")
            if excess(problem, coefs, optimum) <= EXCESS:
                again = cases.best_time(lambda: peer(tighter), 0.2) if first < 0.5 else first  # noqa: B023
                return pipe.send(min(first, again))
        return pipe.send(np.inf)

    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=measure, args=(theirs,))
    child.start()
    theirs.close()
    try:
        message = None
        while ours.poll(limit if message == "started" else None):
            if not isinstance(message := ours.recv(), str):
                return message
        return np.inf
    finally:
        child.kill()
        child.join()


def fastest_peer(problem):
    optimum = fastreg.path(problem.X, problem.Y[:, 0], problem.lams, **problem.options).coefs
    times = {}
    for name, peer in peers_for(problem).items():
        limit = min([LONGEST, *(1.5 * seconds + 0.3 for seconds in times.values())])
        times[name] = peer_time(problem, peer, optimum, limit)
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
