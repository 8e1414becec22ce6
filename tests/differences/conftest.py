import numpy as np
import pytest


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    """As within a check, where NaN and infinity are ordinary values."""
    with np.errstate(all="ignore"):
        yield
