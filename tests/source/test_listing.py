"""What source mode shows of itself: tracebacks, and the listing of its adjoint."""

import traceback

import numpy as np
import pytest

import adcheck_engine as engine
from adcheck_engine.source import adjoint_listing

from ..engine.support import X
from .support import gradient


def own_frames(error):
    frames = traceback.extract_tb(error.__traceback__)
    return [(each.name, each.line) for each in frames if each.filename == __file__][1:]


def test_tracebacks_show_the_users_lines():
    def inner(y):
        z = y * 2
        return z[7]

    def outer(x):
        for _ in range(2):
            x = inner(x)

    with pytest.raises(IndexError) as caught:
        gradient(outer, X)
    assert own_frames(caught.value) == [("outer", "x = inner(x)"), ("inner", "return z[7]")]


def test_an_error_in_a_pullback_shows_the_forward_call():
    crashes = engine.primitive(lambda y: y)
    engine.rrule(crashes)(lambda y: (y, lambda dy: 1 / 0))

    def f(y):
        z = crashes(y)
        return z * 2

    with pytest.raises(ZeroDivisionError) as caught:
        gradient(f, 1.0)
    assert caught.value.forward_frames[-1][:2] == (__file__, f.__code__.co_firstlineno + 1)
    assert own_frames(caught.value)[0] == ("f", "z = crashes(y)")


def test_the_listing():
    def wave(angle):
        return np.sin(angle)

    def f(x):
        with engine.inbounds():
            energy = x[0] * wave(x[1])
            return energy
        leftover = np.tan(x)
        return leftover

    def g(x):
        if x[0] > 0:
            return f(x)
        else:
            return -x[0]
        return np.cosh(x)

    text = adjoint_listing(g, (X,))
    first = f.__code__.co_firstlineno
    assert f"# line {first + 2}: energy = x[0] * wave(x[1])" in text
    assert "dx[1] += " in text and "denergy" in text and "by the adjoint of wave" in text
    assert "* np.cos(angle)" in text
    assert [line for line in text.splitlines() if "cosh" in line] == [
        f"# removed as unreachable: line {g.__code__.co_firstlineno + 5}: return np.cosh(x)"
    ]
    defined = {}
    exec(text, defined)
    assert {f"{name}_{part}" for name in ("f", "g", "wave") for part in ("forward", "adjoint")} < set(defined)
