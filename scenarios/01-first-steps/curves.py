import numpy as np


def logistic_growth(t, rate, capacity):
    """The size at time `t` of a population that starts at 1."""
    return capacity / (1 + (capacity - 1) * np.exp(-rate * t))
