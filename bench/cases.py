"""The benchmark's problems: generated ones, and real data sets where a folder of them exists."""

import functools
import os
import time
import tracemalloc
from pathlib import Path

import numpy as np
import peers
import scipy.sparse
import survey_models

DATA = Path(os.environ.get("FASTREG_DATA", Path(__file__).parents[2] / "shared" / "data"))

# name: rows, columns, correlation, and whether all pairs or only neighbours share it
GENERATED = {
    "100x20": (100, 20, 0.5, False),
    "200x20000": (200, 20_000, 0.5, True),
    "500x50000": (500, 50_000, 0.5, False),
    "1000x100000": (1000, 100_000, 0.8, False),
    "50000x400": (50_000, 400, 0.5, False),
    "130x9000": (130, 9000, 0.3, True, 31),
    "350x12000": (350, 12_000, 0.9, False, 32),
    "2500x6000": (2500, 6000, 0.6, False, 33),
    "4000x15000": (4000, 15_000, 0.5, False, 35),
    "3000x1200": (3000, 1200, 0.5, False, 36),
    "200x5000": (200, 5000, 0.5, False, 37),
    "300x5000": (300, 5000, 0.5, False, 38),
    "text": None,
}
OTHER_SHAPES = ["130x9000", "350x12000", "text"]
WIDE = [
    *("riboflavin", "golub", "colon", "gasoline", "cookie"),
    *("200x20000", "500x50000", "1000x100000"),
]


def generate(n, p, correlation=0.5, all_pairs=False, seed=0):
    """50 standard normal coefficients, and noise of half the signal's standard deviation."""
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((p, n))
    if all_pairs:
        columns *= np.sqrt(1 - correlation)
        columns += np.sqrt(correlation) * rng.standard_normal(n)
    else:
        for j in range(1, p):
            columns[j] = correlation * columns[j - 1] + np.sqrt(1 - correlation**2) * columns[j]
    causal = rng.choice(p, min(50, p), replace=False)
    signal = rng.standard_normal(len(causal)) @ columns[causal]
    return columns.T, signal + signal.std() / 2 * rng.standard_normal(n)


def outcomes(family, X, seed=0):
    """Two or five classes, counts or survival, from standardised signals in 50 or 30 columns."""
    rng, five = np.random.default_rng(seed), family == "multinomial"
    causal = rng.choice(X.shape[1], 30 if five else 50, replace=False)
    signals = X[:, causal] @ rng.standard_normal((len(causal), 5))
    signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
    return survey_models.outcomes(family, signals, rng)


def text(n=9000, p=70_000, seed=34):
    """Counts of words with Zipf frequencies, in documents of log-normal length."""
    rng = np.random.default_rng(seed)
    documents = np.repeat(np.arange(n), rng.lognormal(4, 0.8, n).astype(int) + 1)
    words = (p ** rng.random(len(documents))).astype(int) - 1
    X = scipy.sparse.csc_matrix((np.ones(len(words)), (documents, words)), (n, p))
    signal = X @ (rng.standard_normal(p) * (rng.random(p) < 0.05))
    return X, np.sign(signal - np.median(signal) + signal.std() / 4 * rng.standard_normal(n))


def raw(name):
    if name == "text":
        return text()
    if name in GENERATED:
        return generate(*GENERATED[name])
    with np.load(DATA / f"{name}.npz") as file:
        if "X" in file:
            return file["X"], file["y"].astype(float)
        parts = file["data"], file["indices"], file["indptr"]
        return scipy.sparse.csc_matrix(parts, shape=file["shape"]), file["y"].astype(float)


@functools.lru_cache(1)
def standardized(name):
    """Unit columns in Fortran order and a unit y. Sparse columns are scaled but not centred."""
    X, y = raw(name)
    y = (y - y.mean()) / y.std()
    if scipy.sparse.issparse(X):
        scale = np.sqrt(np.asarray(X.astype(float).power(2).mean(axis=0)).ravel())
        return (X @ scipy.sparse.diags(1 / np.where(scale > 0, scale, 1))).tocsc(), y
    X = np.array(X, float, order="F")
    X -= X.mean(axis=0)
    scale = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    X /= np.where(scale > 0, scale, 1)
    return X, y


def grid(X, y, l1_ratio=1.0):
    n, p = X.shape
    return np.abs(X.T @ y).max() / n / l1_ratio * np.geomspace(1, 1e-2 if n < p else 1e-4, 100)


def best_time(function, seconds=0.5):
    """The best of at least two runs."""
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        began = peers.clock()
        function()
        times.append(peers.clock() - began)
    return min(times)


def peak_memory(function):
    """The most bytes that Python and NumPy hold at once for this call."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def objectives(X, y, coefs, lams, l1_ratio):
    """Each model's objective, with its best intercept if X is dense."""
    coefs = scipy.sparse.csr_array(coefs)
    used = np.unique(coefs.indices)
    residuals = y[:, None] - X[:, used] @ coefs[:, used].toarray().T
    if not scipy.sparse.issparse(X):
        residuals -= residuals.mean(axis=0)
    penalties = l1_ratio * abs(coefs).sum(axis=1) + (1 - l1_ratio) / 2 * coefs.power(2).sum(axis=1)
    return np.mean(residuals**2, axis=0) / 2 + lams[: len(penalties)] * penalties
