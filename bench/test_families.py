"""Classes and counts: fastreg at its defaults against glmstar and adelie at theirs."""

import functools
from functools import partial

import cases
import numpy as np
import peers
import pytest
import scipy.sparse

import fastreg
from fastreg._model import FAMILIES

DENSE = {
    "binomial": ["golub", "colon", "arcene", "200x20000", "500x50000"],
    "multinomial": ["lymphoma", "nakayama", "300x5000"],
    "poisson": ["200x5000", "500x50000"],
}
SPARSE = {
    "binomial": ["fine_foods", "newsgroups", "internet_ads"],
    "multinomial": ["we8there"],
    "poisson": ["cora", "bikeshare"],
}
# glmstar does not finish these.
ENDLESS = {("binomial", "newsgroups")}


def on(table):
    pairs = [(family, case) for family, names in table.items() for case in names]
    return pytest.mark.parametrize("family, case", pairs, indirect=["case"])


@functools.lru_cache(1)
def problem(family, case):
    X = cases.standardized(case)[0]
    y = cases.outcomes(family, X) if case in cases.GENERATED else cases.raw(case)[1]
    Y = (y[:, None] == np.unique(y) if family == "multinomial" else y[:, None]).astype(float)
    return X, y, Y


def grid(X, Y, l1_ratio):
    """glmnet's, which takes ridge for an L1 share of a thousandth."""
    (n, p), largest = X.shape, np.abs(X.T @ (Y - Y.mean(axis=0))).max()
    return largest / n / (l1_ratio or 1e-3) * np.geomspace(1, 1e-2 if n < p else 1e-4, 100)


def excess_over_optimum(X, Y, family, lams, l1_ratio):
    def objectives(output):
        if not isinstance(output, tuple):
            path = getattr(output, "path", output)
            output = path.coefs_sparse, path.intercepts
        coefs, (count, outputs), p = scipy.sparse.csr_array(output[0]), Y.shape, X.shape[1]
        values = np.full(len(lams), np.inf)
        for k, intercepts in enumerate(output[1]):
            W = coefs[[k]].toarray().reshape(outputs, p)
            used = W.any(axis=0)
            deviance = FAMILIES[family].deviances(Y, X[:, used] @ W.T[used] + intercepts).sum()
            penalty = l1_ratio * np.abs(W).sum() + (1 - l1_ratio) / 2 * np.sum(W**2)
            values[k] = deviance / count / 2 + lams[k] * penalty
        return values

    def measure(outputs):
        values = {name: objectives(output) for name, output in outputs.items()}
        optimum = np.min(list(values.values()), axis=0)
        return {name: float(np.max((v / optimum - 1)[v < np.inf])) for name, v in values.items()}

    return measure


def contenders(function, X, y, *arguments, **settings):
    orders = {"fastreg": X}
    if not scipy.sparse.issparse(X):
        orders["fastreg, C order"] = np.ascontiguousarray(X)
    return {name: partial(function, Z, y, *arguments, **settings) for name, Z in orders.items()}


def race_paths(race, job, family, case, l1_ratio):
    X, y, Y = problem(family, case)
    lams = grid(X, Y, l1_ratio)
    racing = contenders(fastreg.path, X, y, lams, family=family, l1_ratio=l1_ratio)
    if (family, case) not in ENDLESS:
        racing["glmstar"] = partial(peers.glmstar_of, X, y, family, lams, l1_ratio)
    if family != "multinomial":  # adelie's selects a column for all classes at once
        racing["adelie"] = partial(peers.adelie_of, X, y, family, lams, l1_ratio)
    race(job, f"{family} {case}", racing, excess_over_optimum(X, Y, family, lams, l1_ratio))


@on(DENSE)
def test_lasso_path(race, family, case):
    race_paths(race, f"{family.capitalize()} path", family, case, 1.0)


@on(SPARSE)
def test_sparse_path(race, family, case):
    race_paths(race, "Classes and counts, sparse path", family, case, 1.0)


@pytest.mark.parametrize("l1_ratio", [0.5, 0.0])
@on({family: [c for c in names if c != "500x50000"] for family, names in DENSE.items()})
def test_other_penalties(race, family, case, l1_ratio):
    job = f"Classes and counts, {'elastic-net' if l1_ratio else 'ridge'} path"
    race_paths(race, job, family, case, l1_ratio)


@on({"binomial": ["golub", "arcene"], "multinomial": ["lymphoma"]})
def test_cv(race, family, case):
    X, y, Y = problem(family, case)
    lams, labels = grid(X, Y, 1.0), np.argsort(np.argsort(y, kind="stable")) % 10

    def loop(peer):
        for fold in range(10):
            train = labels != fold
            coefs = peer(X.T[:, train].T, y[train], family, lams, 1.0)[0]
            X[~train] @ coefs.reshape(-1, X.shape[1]).T
        return peer(X, y, family, lams, 1.0)

    racing = contenders(fastreg.cv, X, y, lams, family=family, folds=labels)
    racing["glmstar loop"] = partial(loop, peers.glmstar_of)
    excess = excess_over_optimum(X, Y, family, lams, 1.0)
    race("Classes and counts, 10-fold cv", f"{family} {case}", racing, excess)
