"""A user's module, which imports its functions by name."""

from math import sin
from math import sqrt as root

from numpy import array, exp, zeros

SCALE = 2.0


def rotate(x):
    out = zeros(2)
    out[0] = sin(x[0]) * root(x[2])
    out[1] = float(x[1])
    return array([[x[3], 1.0], [0.0, x[0]]]) @ out + exp([x[0], 1.0])


def scaled(x):
    return SCALE * x
