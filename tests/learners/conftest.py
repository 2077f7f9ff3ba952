import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def draw():
    """Five uniform features, a factor and a treatment; `y` comes from a function of them."""

    def draw(n, response, seed=0):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.random((n, 5)), columns=list("abcde"))
        data = data.assign(kind=rng.choice(list("pqrstu"), n), arm=rng.integers(2, size=n))
        return data.assign(y=response(data, rng.normal(size=n)))

    return draw
