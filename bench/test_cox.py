"""The Cox model, with Breslow's ties: fastreg at its defaults against the peers at theirs."""

import functools
from functools import partial

import cases
import numpy as np
import peers
import pytest
from test_families import contenders

import fastreg

CASES = ["dlbcl", "chop", "sorlie", "200x5000"]
# Elsewhere glmstar's lasso takes many times adelie's time, or does not finish.
GLMSTAR = ("dlbcl", "sorlie")
COX = {"family": "cox", "ties": "breslow"}


@functools.lru_cache(1)
def problem(case, l1_ratio):
    """X, y and glmnet's grid, which takes ridge for an L1 share of a thousandth."""
    X = cases.standardized(case)[0]
    y = cases.outcomes("cox", X) if case in cases.GENERATED else cases.raw(case)[1]
    first = fastreg.path(X, y, n_lams=1, **COX).lams[0]
    return X, y, first / (l1_ratio or 1e-3) * np.geomspace(1, 1e-2, 100)


def excess_over_optimum(X, y, lams, l1_ratio):
    """A solver that stops early has an infinite one."""
    time, event = y.T
    counts = np.unique(time[event == 1], return_counts=True)[1]
    order = np.argsort(-time)
    last_at_risk = np.searchsorted(-time[order], -time[event == 1], "right") - 1

    def objectives(output):
        W = peers.coefs_of(output)
        links = X @ W.T
        log_sums = np.logaddexp.accumulate(links[order])[last_at_risk]
        losses = np.sum(log_sums - links[event == 1], axis=0) - counts @ np.log(counts)
        penalties = l1_ratio * abs(W).sum(axis=1) + (1 - l1_ratio) / 2 * W.power(2).sum(axis=1)
        values = losses / len(time) + lams[: len(losses)] * penalties
        return np.append(values, [np.inf] * (len(lams) - len(values)))

    def measure(outputs):
        values = {name: objectives(output) for name, output in outputs.items()}
        optimum = np.min(list(values.values()), axis=0)
        return {name: float(np.max(v / optimum - 1)) for name, v in values.items()}

    return measure


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("case", CASES, indirect=True)
def test_cox_path(race, case, l1_ratio):
    X, y, lams = problem(case, l1_ratio)
    racing = contenders(fastreg.path, X, y, lams, l1_ratio=l1_ratio, **COX)
    if case in GLMSTAR or not l1_ratio:
        racing["glmstar"] = partial(peers.glmstar_of, X, y, "cox", lams, l1_ratio)
    if l1_ratio:  # its ridge takes seconds, or does not finish
        racing["adelie"] = partial(peers.adelie_of, X, y, "cox", lams, l1_ratio)
    job = {1.0: "Cox path", 0.5: "Cox elastic-net path", 0.0: "Cox ridge path"}[l1_ratio]
    race(job, case, racing, excess_over_optimum(X, y, lams, l1_ratio))


@pytest.mark.parametrize("case", ["sorlie"], indirect=True)
def test_cox_cv(race, case):
    X, y, lams = problem(case, 1.0)
    labels = np.argsort(np.argsort(y[:, 1], kind="stable")) % 10

    def loop(peer):
        for train in labels != np.arange(10)[:, None]:
            X @ peer(X.T[:, train].T, y[train], "cox", lams)[0].T
        return peer(X, y, "cox", lams)

    racing = contenders(fastreg.cv, X, y, lams, folds=labels, **COX)
    racing["adelie loop"] = partial(loop, peers.adelie_of)  # glmstar does not finish four folds
    race("Cox 10-fold cv", case, racing, excess_over_optimum(X, y, lams, 1.0))


@pytest.mark.parametrize("late", [False, True])
def test_cox_growth(note, late):
    def costs(n):
        X = cases.generate(n, 100, seed=7)[0]
        stop, event = cases.outcomes("cox", X).T
        start = [stop * np.random.default_rng(0).random(n)] * late
        call = partial(fastreg.path, X, (*start, stop, event), family="cox")
        return cases.best_time(call), cases.peak_memory(call)

    def measure():
        return dict(zip(("time", "memory"), np.divide(costs(100_000), costs(10_000)), strict=True))

    note("Growth at ten times the size", "from 10000x100, Cox" + ", late entries" * late, measure)
