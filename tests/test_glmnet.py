"""The conversions in docs/migrating.md, against glmnet's C++ core as glmstar ships it."""

import re

import numpy as np
import pandas as pd
import pytest
from likelihood_oracle import draw
from problems import ROOT, gaussian
from sklearn.model_selection import PredefinedSplit

import fastreg

glmnet = pytest.importorskip("glmnet")

X, Y = gaussian(60, 16)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 60)
FACTORS = np.tile([0.5, 3, 0, 2, 4, 1, 2, 5], 2)


@pytest.fixture(scope="module")
def like_glmnet():
    page, names = (ROOT / "docs" / "migrating.md").read_text(), {"np": np, "fastreg": fastreg}
    exec(re.search(r"```python\n(def like_glmnet.*?)```", page, re.DOTALL)[1], names)
    return names["like_glmnet"]


def gauss_net(**settings):
    control = glmnet.paths.fastnet.FastNetControl(thresh=1e-20, fdev=0)
    return glmnet.GaussNet(control=control, **settings)


@pytest.mark.parametrize("alpha", [1.0, 0.4, 0.0])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("weights", [np.ones(60), WEIGHTS], ids=["equal", "weighted"])
@pytest.mark.parametrize("exclude", [[], [1, 4]])
def test_coefficients(like_glmnet, alpha, intercept, standardize, weights, exclude):
    shared = {"alpha": alpha, "standardize": standardize, "exclude": exclude}
    theirs = gauss_net(
        lambda_values=[0.2],
        fit_intercept=intercept,
        penalty_factor=FACTORS.copy(),
        response_id="y",
        weight_id="weight",
        **shared,
    ).fit(X, pd.DataFrame({"y": Y, "weight": weights}))
    ours = like_glmnet(X, Y, 0.2, weights=weights, factors=FACTORS, intercept=intercept, **shared)
    np.testing.assert_allclose(ours[0], theirs.intercepts_[0], atol=1e-6)
    np.testing.assert_allclose(ours[1], theirs.coefs_[0], atol=1e-6)


def test_the_grid_and_limits():
    theirs = gauss_net(nlambda=12, lambda_min_ratio=0.01, lower_limits=-0.3, upper_limits=0.5)
    ours = fastreg.path(X, Y, n_lams=12, lam_min_ratio=0.01, bounds=(-0.3, 0.5), standardize=True)
    np.testing.assert_allclose(ours.lams, theirs.fit(X, Y).lambda_values_)
    np.testing.assert_allclose(ours.coefs, theirs.coefs_, atol=1e-6)


def test_dfmax_keeps_one_model_more():
    theirs = gauss_net(df_max=3).fit(X, Y)
    ours = fastreg.path(X, Y, max_nonzero=3, standardize=True)
    np.testing.assert_allclose(ours.coefs, theirs.coefs_[:-1], atol=1e-6)
    assert np.count_nonzero(theirs.coefs_[-1]) > 3


@pytest.mark.parametrize("alpha", [1.0, 0.5])
def test_cross_validation(alpha):
    folds, lambdas = np.arange(60) % 5, np.geomspace(2, 0.002, 25)
    theirs = gauss_net(alpha=alpha, lambda_values=lambdas).fit(X, Y)
    scores = theirs.cross_validation_path(X, Y, cv=PredefinedSplit(folds))[1].scores
    k = alpha + (1 - alpha) / Y.std()
    ours = fastreg.cv(X, Y, lambdas * k, l1_ratio=alpha / k, folds=folds, standardize=True)
    close = 1e-6 if alpha == 1 else 0.03  # glmnet takes each fold's own sd(y)
    np.testing.assert_allclose(ours.mean_error, scores["Mean Squared Error"], close)
    np.testing.assert_allclose(ours.std_error, scores["SD(Mean Squared Error)"], close)
    assert ours.best.lam / k == pytest.approx(theirs.cv_choice("best")[0])
    assert ours.best_1se.lam / k == pytest.approx(theirs.cv_choice("1se")[0])
    np.testing.assert_allclose(ours.best_1se.predict(X), theirs.cv_predict(X), atol=1e-6)


@pytest.mark.parametrize("alpha", [1.0, 0.4, 0.0])
@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
def test_other_families_share_its_parameters(family, alpha):
    kind = {"binomial": "LogNet", "multinomial": "MultiClassNet", "poisson": "FishNet"}[family]
    y, control = draw(family, X), glmnet.paths.fastnet.FastNetControl(thresh=1e-20, fdev=0)
    theirs = getattr(glmnet, kind)(lambda_values=[0.05], alpha=alpha, control=control).fit(X, y)
    ours = fastreg.fit(X, y, 0.05, family=family, l1_ratio=alpha, standardize=True)
    np.testing.assert_allclose(ours.coef, theirs.coefs_[0].T, atol=1e-6)
