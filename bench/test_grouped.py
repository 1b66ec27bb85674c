"""Groups of five columns, and joint responses: fastreg at its defaults against peers at theirs."""

import functools
from functools import partial

import cases
import numpy as np
import peers
import pytest
from test_families import contenders

import fastreg

SIZE = 5


@functools.lru_cache(1)
def problem(case, joint):
    """X, y with one response a column, each column's group, and the grid."""
    X, y = cases.standardized(case)
    Y, groups = y[:, None], np.arange(X.shape[1]) // SIZE
    if joint:
        Y, groups = np.load(cases.DATA / f"{case}.npz")["Y"], np.arange(X.shape[1])
        Y = np.ascontiguousarray((Y - Y.mean(axis=0)) / Y.std(axis=0))
    return X, Y, groups, fastreg.path(X, Y, feature_groups=groups, joint=joint).lams


def excess_over_optimum(X, Y, groups, lams):
    def objective(W, lam):
        residuals, squares = Y - X @ W.T, np.bincount(groups, np.sum(W**2, axis=0))
        return residuals.var(axis=0).sum() / 2 + lam * np.sqrt(np.bincount(groups) * squares).sum()

    def objectives(output):
        rows = peers.coefs_of(output).toarray()
        return np.array(
            list(map(objective, rows.reshape(len(lams), Y.shape[1], -1), lams, strict=True))
        )

    def measure(outputs):
        best = fastreg.path(X, Y, lams, feature_groups=groups, joint=True, tol=1e-9)
        return {k: float(np.max(objectives(v) / objectives(best) - 1)) for k, v in outputs.items()}

    return measure


@pytest.mark.parametrize("case", ["riboflavin", "cookie", "wheat", "200x20000"], indirect=True)
def test_group_path(race, case):
    X, Y, groups, lams = problem(case, False)
    racing = contenders(fastreg.path, X, Y[:, 0], lams, feature_groups=groups)
    racing["adelie"] = partial(peers.adelie_of, X, Y[:, 0], "gaussian", lams, 1.0, 1, SIZE)
    race("Group path", case, racing, excess_over_optimum(X, Y, groups, lams))


@pytest.mark.parametrize("case", ["cookie", "wheat", "liver_toxicity", "yeast"], indirect=True)
def test_joint_path(race, case):
    X, Y, groups, lams = problem(case, True)
    racing = contenders(fastreg.path, X, Y, lams, joint=True)
    racing["glmstar"] = partial(peers.glmstar_of, X, Y, "joint", lams)
    racing["adelie"] = partial(peers.adelie_of, X, Y, "joint", lams)
    race("Joint responses", case, racing, excess_over_optimum(X, Y, groups, lams))


@pytest.mark.parametrize("case", ["golub", "arcene"], indirect=True)
def test_binomial_group_path(race, case):
    X, y = cases.standardized(case)[0], cases.raw(case)[1]
    settings = {"family": "binomial", "feature_groups": np.arange(X.shape[1]) // SIZE}
    lams = fastreg.path(X, y, **settings).lams
    racing = contenders(fastreg.path, X, y, lams, **settings)
    racing["adelie"] = partial(peers.adelie_of, X, y, "binomial", lams, 1.0, 1, SIZE)
    race("Binomial group path", case, racing)
