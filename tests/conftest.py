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
def screen_small_problems_too(monkeypatch):
    """Screening is skipped on small X for speed alone, and the tests' X are small."""
    monkeypatch.setattr("fastreg._solvers.walker.UNSCREENED_ENTRIES", 0)
