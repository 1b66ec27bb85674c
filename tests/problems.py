"""Problems, options and storage kinds that the tests share."""

import json
import os
import tempfile
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("FASTREG_DATA", ROOT.parent / "shared" / "data"))
both_routes = pytest.mark.parametrize("route", ["small", "large"], indirect=True)


def real(name):
    if not (DATA / f"{name}.npz").exists():
        pytest.skip(f"no data set {name}; set FASTREG_DATA to a folder that has it")
    with np.load(DATA / f"{name}.npz") as file:
        return dict(file)


def published(name):
    return real(name), json.loads((DATA / "published.json").read_text())[name]


def gaussian(n, p, seed=0, correlation=0.3):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + np.sqrt(correlation) * rng.standard_normal((n, 1))
    X = X * rng.uniform(0.5, 2, p) + rng.standard_normal(p)
    return X, X[:, :5] @ rng.uniform(1, 2, min(p, 5)) * 0.5 - X[:, -1] + rng.standard_normal(n) + 3


def counts(n, p, seed=0):
    """Small integers with many zeros, which every storage kind holds exactly."""
    rng = np.random.default_rng(seed)
    X = (rng.integers(1, 6, (n, p)) * (rng.random((n, p)) < 0.5)).astype(float)
    return X, X[:, :4] @ [1.0, -2.0, 1.5, 0.5] + rng.standard_normal(n) + 2


def text(n, p, per_row=30, seed=0):
    """Word counts with Zipf frequencies."""
    rng = np.random.default_rng(seed)
    words = (p ** rng.random(n * per_row)).astype(int) - 1
    X = sp.csc_array((np.ones(len(words)), (np.repeat(np.arange(n), per_row), words)), (n, p))
    return X, X @ (rng.standard_normal(p) * (rng.random(p) < 0.1)) + rng.standard_normal(n)


OPTIONS = [
    *("plain", "no_intercept", "penalized_intercept", "standardize", "weights"),
    *("factors", "bounds", "positive", "all", "all_penalized_intercept"),
]


def options(name, n, p, scale=1.0):
    rng = np.random.default_rng(1)
    factors = rng.uniform(0.5, 2, p)
    factors[[1, p // 2]], factors[2] = 0, np.inf
    each = {
        "plain": {},
        "no_intercept": {"fit_intercept": False},
        "penalized_intercept": {"penalize_intercept": True},
        "standardize": {"standardize": True},
        "weights": {"sample_weight": rng.uniform(0.2, 3, n) * (np.arange(n) % 7 != 3)},
        "factors": {"penalty_factor": factors},
        "bounds": {
            "bounds": (-scale * rng.uniform(0, 0.5, p), scale * rng.choice([0, 0.3, np.inf], p))
        },
        "positive": {"bounds": (0, np.inf)},
    }
    each["all"] = each["standardize"] | each["weights"] | each["factors"] | each["bounds"]
    each["all_penalized_intercept"] = each["all"] | each["penalized_intercept"]
    return each[name]


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def _memory_map(X):
    with tempfile.TemporaryFile() as file:
        X.tofile(file)
        return np.memmap(file, X.dtype, "r", shape=X.shape)


def _wide_indices(X):
    matrix = sp.csc_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def _unsorted_with_duplicates(X):
    matrix = sp.csc_array(X[::-1])
    parts = (
        np.repeat(matrix.data / 2, 2),
        np.repeat(len(X) - 1 - matrix.indices, 2),
        2 * matrix.indptr,
    )
    return sp.csc_array(parts, X.shape)


# Each keeps any float64 values.
STORAGES = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "csc": sp.csc_array,
    "dask": lambda X: dask.array.from_array(X, (len(X) // 2 + 1, X.shape[1] // 2 + 1)),
}
# These keep small integers.
ALL_STORAGES = STORAGES | {
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "int8_fortran": lambda X: np.asfortranarray(X, np.int8),
    "big_endian": lambda X: X.astype(">f8"),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read_only": _read_only,
    "memory_map": _memory_map,
    "lists": lambda X: X.tolist(),
    "objects": lambda X: X.astype(object),
    "csr_matrix": sp.csr_matrix,
    "coo_counts": lambda X: sp.coo_array(X.astype(np.int32)),
    "lil": sp.lil_array,
    "dok": sp.dok_matrix,
    "bsr": sp.bsr_array,
    "csc_int64": _wide_indices,
    "csc_messy": _unsorted_with_duplicates,
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


def genotypes(n, p, seed=0):
    """Allele counts, of which a twentieth are missing."""
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, rng.uniform(0.1, 0.9, p), (n, p))
    return np.where(rng.random((n, p)) < 0.05, np.nan, calls)


def write_bed(stem, calls, ids=None, alleles=None):
    """By PLINK's specification: 00 is two of the first allele, 10 one, 11 none, 01 missing."""
    n, p = calls.shape
    codes = np.zeros((p, n + -n % 4), np.uint8)
    codes[:, :n] = np.select([calls == 2, calls == 1, calls == 0], [0b00, 0b10, 0b11], 0b01).T
    packed = codes[:, 0::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
    Path(f"{stem}.bed").write_bytes(bytes([0x6C, 0x1B, 0x01]) + packed.tobytes())
    ids = [f"rs{k}" for k in range(p)] if ids is None else ids
    variants = zip(ids, alleles or ["A\tG"] * p, strict=True)
    lines = (f"1\t{name}\t0\t{100 + k}\t{pair}\n" for k, (name, pair) in enumerate(variants))
    Path(f"{stem}.bim").write_text("".join(lines))
    Path(f"{stem}.fam").write_text("".join(f"f{k // 3} s{k} 0 0 1 -9\n" for k in range(n)))
    return stem


def imputed(X, weights=None):
    """With each column's weighted mean in its gaps."""
    means = np.ma.average(np.ma.masked_invalid(X), axis=0, weights=weights).filled(0)
    return np.where(np.isnan(X), means, X)
