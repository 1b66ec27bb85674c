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
def treat_small_problems_as_large(request, monkeypatch):
    """Small X is converted and not screened, for speed alone, and the tests' X are small."""
    if request.module.__name__ not in ("test_docs", "test_estimators", "test_results"):
        monkeypatch.setattr("fastreg._solvers.walker.UNSCREENED_ENTRIES", 0)
        monkeypatch.setattr("fastreg._inputs.SMALL_ENTRIES", 0)
