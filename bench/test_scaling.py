"""fastreg on its own: what options and storage cost, memory, growth and start-up."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import cases
import numpy as np
import pandas as pd
import polars as pl
import pytest
import report
import scipy.sparse
from cases import best_time, peak_memory

import fastreg


@pytest.mark.parametrize("shape", [(100, 20), (90, 3000), (330, 27_000), (30_000, 170)])
@pytest.mark.parametrize(
    ("name", "l1_ratio"), [("path", 1.0), ("path", 0.5), ("path", 0.0), ("fit", 1.0), ("cv", 1.0)]
)
def test_cost_of_options(note, name, l1_ratio, shape):
    X, y = cases.generate(*shape, correlation=0.65, seed=23)
    rng, (n, p) = np.random.default_rng(5), shape
    variants = {
        "C order": (np.ascontiguousarray(X), {}),
        "float32": (X.astype(np.float32), {}),
        "int8": (np.round(X).astype(np.int8), {}),
        "sparse, 5% full": (scipy.sparse.csc_array(X * (rng.random(shape) < 0.05)), {}),
        "pandas": (pd.DataFrame(X), {}),
        "Polars": (pl.DataFrame(X, orient="row"), {}),
        "raw, standardize": (X * rng.uniform(1, 100, p) + 500, {"standardize": True}),
        "weights": (X, {"sample_weight": rng.uniform(0.5, 2, n)}),
        "factors": (X, {"penalty_factor": rng.uniform(0.5, 2, p) * (np.arange(p) > 2)}),
        "bounds": (X, {"bounds": (0, np.inf)}),
    }

    settings = {"l1_ratio": l1_ratio}
    if name == "fit":
        settings |= {"lam": cases.grid(X, y)[0] / 20}

    def measure():
        one, each = (partial(getattr(fastreg, name + s), **settings) for s in ("", "_each"))
        plain, model = best_time(partial(one, X, y), 0.2), one(X, y)
        calls = {label: partial(one, Z, y, **extra) for label, (Z, extra) in variants.items()}
        calls["predict"] = partial(model.predict, X)
        costs = {label: best_time(call, 0.1) / plain for label, call in calls.items()}
        Y = y[:, None] + y.std() / 2 * rng.standard_normal((n, 4))
        costs["each of 4 responses"] = best_time(partial(each, X, Y), 0.1) / plain / 4
        return {"plain, ms": 1e3 * plain} | costs

    note(report.OPTIONS, f"{name} {n}x{p}, l1_ratio {l1_ratio:g}", measure)


@pytest.mark.parametrize("order", ["F", "C"])
def test_memory(note, order):
    X, y = cases.standardized("1000x100000")
    lams, X = cases.grid(X, y), np.asarray(X, order=order)
    calls = {f.__name__: partial(f, X, y, lams) for f in (fastreg.path, fastreg.cv)}
    calls["binomial path"] = partial(fastreg.path, X, y > 0, family="binomial")
    calls["Cox path"] = partial(fastreg.path, X, (-y, np.arange(1000) % 3 > 0), family="cox")
    job = "Extra memory, % of X"
    note(
        job,
        f"1000x100000, {order}",
        lambda: {k: 100 * peak_memory(f) / X.nbytes for k, f in calls.items()},
    )


def test_sparse_memory(note):
    rng, (n, p, each) = np.random.default_rng(0), (20_000, 2_000_000, 10)
    rows = (rng.integers(0, n // each, (p, each)) + np.arange(each) * (n // each)).astype(np.int32)
    starts = np.arange(0, p * each + 1, each, dtype=np.int32)
    X = scipy.sparse.csc_array((rng.standard_normal(p * each), rows.ravel(), starts), (n, p))
    signal = X[:, :50] @ rng.standard_normal(50)
    y = signal + signal.std() / 2 * rng.standard_normal(n)
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    job, case = "Extra memory, % of X", "20000x2000000, sparse"
    note(job, case, lambda: {"path": 100 * peak_memory(partial(fastreg.path, X, y)) / size})


@pytest.mark.parametrize(
    "shapes", [[(300, 40_000), (300, 400_000)], [(60_000, 200), (600_000, 200)]]
)
def test_growth(note, shapes):
    def measure():
        figures = []
        for shape in shapes:
            call = partial(fastreg.path, *cases.generate(*shape, seed=7))
            figures.append((best_time(call), peak_memory(call)))
        return dict(zip(("time", "memory"), np.divide(figures[1], figures[0]), strict=True))

    note("Growth at ten times the size", "from {}x{}".format(*shapes[0]), measure)


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "l1_ratio=0.01",
        "family='binomial'",
        "family='multinomial'",
        "family='poisson'",
        "family='cox'",
    ],
)
def test_start_up(note, tmp_path, settings):
    data = "import numpy; X = numpy.random.default_rng(0).random((50, 2000)); y = X[:, :3].sum(1); "
    outcome = "y.round() % 2" if "family" in settings else "y"
    outcome = f"(y, {outcome})" if "cox" in settings else outcome
    ours = data + f"import fastreg; fastreg.path(X, {outcome}, {settings})"
    theirs = data + "from sklearn.linear_model import lasso_path; lasso_path(X - 0.5, y - 1.5)"

    def seconds(program, cache="first"):
        began = time.perf_counter()
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache)}
        subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True, env=environment)
        return time.perf_counter() - began

    def measure():
        figures = {"first ever": min(seconds(ours, cache) for cache in ("first", "second"))}
        for name, program in (("afterwards", ours), ("scikit-learn", theirs)):
            figures[name] = min(seconds(program) for _ in range(3))
        return figures

    note("Start-up, seconds", f"import and a 50x2000 path {settings}".strip(), measure)


@pytest.mark.parametrize("case", ["mice", "newsgroups", "50000x400"], indirect=True)
def test_ctrl_c(note, case):
    X, y = cases.standardized(case)

    def wait(function, delay, **settings):
        timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
        began = time.perf_counter()
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            while True:
                function(X, y, **settings)
        return 1e3 * (time.perf_counter() - began - delay)

    def measure():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        calls = {"path": partial(wait, fastreg.path), "cv": partial(wait, fastreg.cv)}
        calls["ridge cv"] = partial(wait, fastreg.cv, l1_ratio=0)
        return {name: max(map(call, (0.4, 1.3))) for name, call in calls.items()}

    note("Longest wait after Ctrl-C, ms", case, measure)
