import pytest
from support import TRIAL, TRIAL_BASIS, read

import trams


@pytest.fixture(scope="session")
def trial():
    return read("cao")


@pytest.fixture(scope="session")
def cox(trial):
    """The tutorial's Cox model of the trial, with any right-hand side."""
    return lambda terms: trams.Coxph(f"{TRIAL} {terms}", **TRIAL_BASIS).fit(trial)
