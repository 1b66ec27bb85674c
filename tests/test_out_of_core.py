"""Memory maps and Dask give the in-memory answer without holding X."""

import tracemalloc

import dask.array
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from problems import counts, gaussian

import fastreg
from fastreg._designs.dask import DaskDesign
from fastreg._input.matrix import design_of, read_matrix


def as_design(X, ones):
    return design_of([read_matrix(X), *[np.ones((X.shape[0], 1), bool)] * ones])


def peak(function):
    function()  # compile first
    tracemalloc.start()
    function()
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return used


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_a_memory_map_is_not_copied(tmp_path, order, l1_ratio):
    X, y = counts(400, 50_000)
    np.save(tmp_path / "X.npy", np.asarray(X, np.int8, order=order))
    mapped, settings = np.load(tmp_path / "X.npy", mmap_mode="r"), {"l1_ratio": l1_ratio}
    expected = fastreg.fit(X, y, 0.3, **settings).predict(X)
    np.testing.assert_allclose(fastreg.fit(mapped, y, 0.3, **settings).predict(mapped), expected)
    limit = mapped.nbytes if l1_ratio == 0 else mapped.nbytes / 2
    assert (
        peak(lambda: fastreg.fit(mapped, y, 0.3, n_threads=2, **settings).predict(mapped)) < limit
    )


@pytest.mark.parametrize("order", ["C", "F"])
def test_past_two_to_the_31_entries(tmp_path, order):
    n, p = 2200, 1_000_000  # the file is sparse: only the last columns are written
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.int8, (n, p), order == "F")
    small, y = counts(n, 6)
    X[:, -6:] = small
    fit = fastreg.fit(X, y, 2.0)
    np.testing.assert_allclose(fit.coef[-6:], fastreg.fit(small, y, 2.0).coef, atol=1e-9)
    np.testing.assert_allclose(fit.predict(X), small @ fit.coef[-6:] + fit.intercept)
    (tmp_path / "X.npy").unlink()


def disguised(X, change, dtype=float):
    """A Dask array whose chunks, but for the first, are not what it declares."""

    def changed(chunk, block_id=None):
        return change(chunk) if any(block_id) else chunk.astype(dtype)

    plain = dask.array.from_array(X, (len(X) // 2, X.shape[1] // 2))
    return plain.map_blocks(changed, dtype=dtype, meta=np.empty((0, 0), dtype))


# Every way to read a design of 12 rows and 6 columns.
ROUTES = [
    lambda design: design.moments(np.ones((1, 12)), np.arange(12.0)[None]),
    lambda design: design.products(np.arange(12.0)[None], slice(None), np.zeros(design.shape[1])),
    lambda design: design.multiply(slice(None), np.arange(6), np.zeros(6), np.eye(6)),
    lambda design: design.take(np.array([4, 1])),
    lambda design: design.slab(0, slice(3, 9)),
    lambda design: design.slab(1, slice(2, 5)),
    lambda design: design.reduce_slabs(0, lambda slab, _: slab.T @ slab, np.add),
    lambda design: design.reduce_slabs(1, lambda slab, _: slab @ slab.T, np.add),
]


@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize(
    "change", [sp.csr_matrix, sp.coo_array, np.ma.masked_invalid, np.int8, np.ndarray.tolist]
)
def test_chunks_of_another_kind_give_their_values(change, ones):
    X, y = counts(12, 6)
    odd, plain = (as_design(disguised(X, how), ones) for how in (change, np.asarray))
    for route in ROUTES:
        np.testing.assert_array_equal(route(odd), route(plain), strict=True)
    fit = fastreg.fit(disguised(X, change), y, 0.1, penalize_intercept=ones)
    expected = fastreg.fit(X, y, 0.1, penalize_intercept=ones).predict(X)
    np.testing.assert_allclose(fit.predict(disguised(X, change)), expected)


@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize(
    ("change", "dtype", "error", "message"),
    [
        (lambda chunk: np.ma.masked_equal(chunk, 0), float, ValueError, "a masked entry"),
        (lambda chunk: chunk / 4, np.int8, TypeError, "float64 values, but X declares int8"),
        (lambda chunk: chunk / 3, np.float32, TypeError, "declares float32"),
        (lambda chunk: chunk * 1j, float, TypeError, "complex"),
        (lambda chunk: np.vstack([chunk, chunk]), float, ValueError, r"shape \(12, 3\)"),
        (lambda chunk: chunk[:, :1], float, ValueError, r"declares \(6, 3\)"),
        (np.ravel, float, ValueError, r"shape \(18,\)"),
    ],
)
def test_chunks_that_would_mislead_are_refused(change, dtype, error, message, ones):
    X, y = counts(12, 6)
    remote = disguised(X, change, dtype)
    for route in (*ROUTES, lambda _: fastreg.fit(remote, y, 0.1)):
        with pytest.raises(error, match=f"X's chunk .*{message}"):
            route(as_design(remote, ones))


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((40, 2400), (40, 800)),
        ((40, 2400), (15, 2400)),
        ((40, 2400), (20, 1300)),
        ((3000, 20), (1100, 12)),
    ],
)
def test_a_cluster_gives_the_in_memory_answer(client, shape, chunks, l1_ratio, tmp_path):
    X, y = gaussian(*shape)
    dask.array.from_array(X, chunks).to_zarr(tmp_path / "X.zarr")
    remote = dask.array.from_zarr(tmp_path / "X.zarr")
    settings = {"l1_ratio": l1_ratio, "n_lams": 6, "folds": 2, "standardize": True}
    with dask.config.set(scheduler="distributed"):
        tuned, expected = (fastreg.cv(Z, y, **settings) for Z in (remote, X))
        np.testing.assert_allclose(tuned.fold_errors, expected.fold_errors, rtol=1e-8)
        np.testing.assert_allclose(tuned.predict(remote), expected.predict(X), atol=1e-8)


def test_a_worker_restarts_in_the_middle_of_a_run(client, monkeypatch):
    X = dask.array.random.default_rng(0).standard_normal((60, 6000), chunks=(30, 1500))
    collect, taken, rounds = DaskDesign._collect, [], []

    def collect_during_a_restart(design, results):
        rounds.append(len(results))
        if len(rounds) == 3:
            futures = client.compute(results)
            client.restart_workers([next(iter(client.nthreads()))])
            return client.gather(futures)
        return collect(design, results)

    take = DaskDesign.take
    monkeypatch.setattr(DaskDesign, "_collect", collect_during_a_restart)
    monkeypatch.setattr(DaskDesign, "take", lambda d, c: taken.append(len(c)) or take(d, c))
    with dask.config.set(scheduler="distributed"):
        local, workers = X.compute(), set(client.nthreads())
        y = local[:, :4].sum(axis=1)
        path = fastreg.path(X.persist(), y)
    assert len(rounds) > 4 and set(client.nthreads()) != workers and sum(taken) < 6000 / 3
    np.testing.assert_allclose(path.coefs, fastreg.path(local, y).coefs, atol=1e-9)
