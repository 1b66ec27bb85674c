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
