import zlib

import dask
import matplotlib
import pytest
from hypothesis import settings
from problems import STORAGES

matplotlib.use("Agg")
dask.config.set(scheduler="synchronous")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=STORAGES)
def store(request):
    return STORAGES[request.param]


@pytest.fixture(autouse=True)
def route(request, monkeypatch):
    """Small X is converted, not screened and not compressed, for speed alone.

    The tests' X are small, so half of them, picked by their names, take the route of large X.
    `both_routes` runs a test on each.
    """
    by_name = ["small", "large"][zlib.crc32(request.node.name.encode()) % 2]
    if request.module.__name__ in ("test_docs", "test_estimators", "test_results"):
        by_name = "small"
    if getattr(request, "param", by_name) == "large":
        monkeypatch.setattr("fastreg._solvers.path.pace.UNSCREENED_ENTRIES", 0)
        monkeypatch.setattr("fastreg._input.matrix.SMALL_ENTRIES", 0)
        monkeypatch.setattr("fastreg._solvers.gaussian.shortcuts.LEAST_WORK", 1e5)
