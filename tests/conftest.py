import matplotlib
import pytest
from hypothesis import settings
from support import simulated

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    return simulated()
