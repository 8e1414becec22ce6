"""Checks a kernel that is written in NumPy as an opaque one of any framework."""

import functools

import kernels
import pytest

import adcheck


def checked(name, precision, kernel, plain, inputs, seed=0):
    pytest.importorskip(name)
    framework = kernels.FRAMEWORKS[name]()
    function, keywords = framework.opaque(kernel, precision)
    arrays = [framework.array(each, precision) for each in inputs]
    plain = functools.partial(plain, framework.ops)
    return adcheck.check(function, *arrays, against=plain, seed=seed, **keywords)
