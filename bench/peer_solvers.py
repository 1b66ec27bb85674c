"""The other solvers, on a given grid. Each returns its coefficients, one model a row.

This runs on the Python that their wheels are for. `peers` calls it.
"""

import importlib.metadata
import os
import platform
import signal
import sys
import time
import traceback
from multiprocessing.connection import Listener

import celer
import numpy as np
import pandas as pd
import scipy.sparse
import survey
import survey_models
from glmnet import CoxNet, FishNet, GaussNet, LogNet, MultiClassNet, MultiGaussNet
from glmnet.paths.fastnet import FastNetControl
from sklearn import linear_model
from sklearn.linear_model import enet_path
from sklearn.model_selection import KFold, PredefinedSplit


def _import_adelie():
    """Importing it sets OpenMP variables and pins this thread to one core, for every contender."""
    environment, cores = dict(os.environ), os.sched_getaffinity(0)
    module = importlib.import_module("adelie")
    os.environ.clear()
    os.environ.update(environment)
    os.sched_setaffinity(0, cores)
    return module


adelie = _import_adelie()


def glmstar_model(X, lams, l1_ratio, threshold=1e-7):
    return GaussNet(
        lambda_values=lams,
        alpha=l1_ratio,
        standardize=False,
        fit_intercept=not scipy.sparse.issparse(X),
        control=FastNetControl(fdev=0, devmax=1, thresh=threshold, maxit=10**7),
    )


def glmstar(X, y, *settings):
    return glmstar_model(X, *settings).fit(X, y).coefs_


def adelie_path(X, y, lams, l1_ratio, threshold=1e-7):
    sparse = scipy.sparse.issparse(X)
    return adelie.grpnet(
        adelie.matrix.sparse(X) if sparse else X,
        adelie.glm.gaussian(y),
        lmda_path=lams,
        alpha=l1_ratio,
        intercept=not sparse,
        tol=threshold,
        early_exit=False,
        progress_bar=False,
        n_threads=2 if X.size > 3e6 else 1,
    ).betas


def scikit_learn(X, y, lams, l1_ratio):
    return enet_path(X, y, l1_ratio=l1_ratio, alphas=lams)[1].T


def celer_path(X, y, lams, l1_ratio):
    return celer.celer_path(X, y, "lasso", alphas=lams, l1_ratio=l1_ratio)[1].T


def glmstar_of(X, y, model, lams, l1_ratio=1.0, tighter=1):
    """For a family or "joint": the coefficients, one output after another, and the intercepts."""
    kinds = {"binomial": LogNet, "multinomial": MultiClassNet, "poisson": FishNet, "cox": CoxNet}
    control = FastNetControl(fdev=0, devmax=1, thresh=1e-7 * tighter, maxit=10**7)
    settings = {"alpha": l1_ratio, "standardize": False, "control": control}
    solver = kinds.get(model, MultiGaussNet)(lambda_values=lams, **settings)
    if model == "cox":
        y = pd.DataFrame({"event": y[:, 0] + 1, "status": y[:, 1]})  # it refuses a time of 0
    coefs = np.atleast_3d(solver.fit(X, y).coefs_).swapaxes(1, 2)
    return coefs.reshape(len(coefs), -1), solver.intercepts_


def adelie_of(X, y, model, lams, l1_ratio=1.0, tighter=1, size=1):
    """Like `glmstar_of`, with groups of `size` columns."""
    glm, p, outputs = adelie.glm, X.shape[1], y.shape[1] if model == "joint" else 1
    settings = {"groups": np.arange(0, p, size)} if size > 1 else {}
    if model == "cox":
        loss = glm.cox(np.full(len(y), -1.0), *y.T.copy(), tie_method="breslow")
    elif model == "joint":
        loss, settings = glm.multigaussian(np.ascontiguousarray(y)), {"penalty": np.ones(p)}
    else:
        loss = getattr(glm, model)(y)
    state = adelie.grpnet(
        adelie.matrix.sparse(X) if scipy.sparse.issparse(X) else np.asfortranarray(X),
        loss,
        lmda_path=lams / outputs,  # its loss is a mean over the responses
        alpha=l1_ratio,
        intercept=model != "cox",
        tol=1e-7 * tighter,
        early_exit=False,
        progress_bar=False,
        n_threads=2 if X.size > 3e6 else 1,
        **settings,
    )
    if outputs == 1:
        return state.betas, state.intercepts
    return state.betas[:, np.arange(p * outputs).reshape(p, outputs).T.ravel()], state.intercepts


def glmstar_up_to(X, y, family, size):
    """A standardised path on its own grid, to the first model with `size` columns."""
    kind, control = LogNet if family == "binomial" else GaussNet, FastNetControl(fdev=0, devmax=1)
    return kind(df_max=size - 1, lambda_min_ratio=1e-2, control=control).fit(X, y).coefs_


def adelie_write_genotypes(calls, file):
    adelie.io.snp_unphased(file).write(calls, n_threads=2)


def adelie_genotypes(covariates, file, y, family, lams):
    """Standardised, beside unpenalised covariates."""
    genotypes = adelie.matrix.snp_unphased(adelie.io.snp_unphased(file), n_threads=2)
    parts = [np.asfortranarray(covariates), adelie.matrix.standardize(genotypes, n_threads=2)]
    return adelie.grpnet(
        adelie.matrix.concatenate(parts, axis=1, n_threads=2),
        getattr(adelie.glm, family)(y),
        penalty=np.repeat([0.0, 1.0], [part.shape[1] for part in parts]),
        lmda_path=lams,
        early_exit=False,
        progress_bar=False,
        n_threads=2,
    ).betas


def glmstar_cv(X, y, lams, labels):
    model = glmstar_model(X, lams, 1.0).fit(X, y)
    model.cross_validation_path(X, y, cv=PredefinedSplit(labels))
    return model.coefs_


def glmstar_loop(X, y, lams, labels):
    """The folds by hand, without the cost of either peer's own cross-validation function."""
    for fold in np.unique(labels):
        train = labels != fold
        X[~train] @ glmstar(X.T[:, train].T, y[train], lams, 1.0).T
    return glmstar(X, y, lams, 1.0)


def adelie_cv(X, y, lams):
    """Its `cv_grpnet` takes no grid or folds, but makes a grid like `lams`."""
    adelie.cv_grpnet(
        X,
        adelie.glm.gaussian(y),
        n_folds=10,
        seed=0,
        min_ratio=lams[-1] / lams[0],
        progress_bar=False,
        n_threads=2 if X.size > 3e6 else 1,
    )
    return adelie_path(X, y, lams, 1.0)


def _glmstar(problem, X, y, weights, tighter):
    model = glmstar_model(X, problem.lams, problem.l1_ratio, 1e-7 * tighter)
    model.set_params(fit_intercept=True, penalty_factor=problem.factors)
    if problem.option == "positive":
        model.set_params(lower_limits=0.0)
    if weights is not None:
        model.set_params(response_id="y", weight_id="weight")
        y = pd.DataFrame({"y": y, "weight": weights})
    return model.fit(X, y).coefs_


def _adelie(problem, X, y, weights, tighter):
    return adelie.grpnet(
        adelie.matrix.sparse(X) if scipy.sparse.issparse(X) else np.asfortranarray(X),
        adelie.glm.gaussian(y, weights=None if weights is None else weights / weights.sum()),
        lmda_path=problem.lams,
        alpha=problem.l1_ratio,
        penalty=problem.factors,
        tol=1e-7 * tighter,
        early_exit=False,
        progress_bar=False,
        n_threads=2 if X.size > 3e6 else 1,
    ).betas


def _scikit_learn(problem, X, y, weights, tighter):
    settings = {"positive": problem.option == "positive", "tol": 1e-4 * tighter}
    X, y = X - X.mean(axis=0), y - y.mean()
    return enet_path(
        X, y, l1_ratio=problem.l1_ratio, alphas=problem.lams, max_iter=100_000, **settings
    )[1].T


def of_survey(name, problem, tighter):
    """The peer on each response and, for `cv`, on each fold by hand."""
    X, weights = problem.X, problem.weights
    if name == "scikit-learn" and (len(problem.lams) == 1 or problem.call.endswith("estimator")):
        return survey.estimator(linear_model, problem, tighter)
    solver = {"glmstar": _glmstar, "adelie": _adelie, "scikit-learn": _scikit_learn}[name]
    for train, test in KFold(survey.FOLDS).split(X) if problem.call == "cv" else ():
        part, some = X[train], None if weights is None else weights[train]
        for y in problem.Y.T:
            X[test] @ solver(problem, part, y[train], some, tighter).T
    return [solver(problem, X, y.copy(), weights, tighter) for y in problem.Y.T][0]  # noqa: RUF015


def of_model_survey(name, problem, tighter):
    if name == "scikit-learn":
        return survey_models.estimator(linear_model, problem, tighter)
    X, y, model = problem.X, problem.y, problem.model
    solver = {"glmstar": glmstar_of, "adelie": adelie_of}[name]
    settings = problem.lams, problem.l1_ratio, tighter
    if model == "groups":
        model, settings = "gaussian", (*settings, problem.size)
    for train, test in survey_models.folds(problem) if problem.call == "cv" else ():
        X[test] @ solver(X[train], y[train], model, *settings)[0].reshape(-1, problem.p).T
    return solver(X, y, model, *settings)


def versions():
    names = "glmstar", "adelie", "scikit-learn", "celer"
    listed = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    return f"Python {platform.python_version()}, {listed}"


def serve(address):
    """Each connection gets a process of its own, which times the calls that it is sent."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with Listener(address) as listener:
        print("ready", flush=True)
        os.dup2(2, 1)  # nothing reads what the peers may print
        while True:
            with listener.accept() as connection:
                if not os.fork():
                    _answer(connection)


def _answer(connection):
    try:
        connection.send(os.getpid())
        while True:
            name, arguments = connection.recv()
            began = time.perf_counter()
            output = globals()[name](*arguments)
            connection.send((output, time.perf_counter() - began))
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve(sys.argv[1])
