"""Sums and products of symbolic and structured tangents."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from adcheck_engine import NoTangent, Tangent, Thunk, ZeroTangent, not_implemented

from .support import quick

MISSING = not_implemented("for the test")
SYMBOLIC = st.sampled_from([ZeroTangent(), NoTangent(), MISSING])
VALUES = arrays.arrays(float, 2, elements=st.integers(-9, 9))
TERMS = SYMBOLIC | VALUES


def same(left, right):
    return type(left) is type(right) and np.all(left == right)


@quick
@given(st.lists(TERMS, min_size=1, max_size=4).flatmap(st.permutations))
def test_sums_follow_the_precedence(terms):
    values = [term for term in terms if isinstance(term, np.ndarray)]
    kinds = [type(term) for term in terms]
    if type(MISSING) in kinds:
        expected = MISSING
    else:
        expected = sum(values) if values else NoTangent() if NoTangent in kinds else ZeroTangent()
    assert same(sum(terms[1:], terms[0]), expected)
    assert same(sum((Thunk(lambda term=term: term) for term in terms), ZeroTangent()), expected)
    assert same(sum((Tangent(object, a=term) for term in terms), Tangent(object)).a, expected)


@quick
@given(SYMBOLIC, TERMS)
def test_in_a_product_either_zero_beats_everything(symbolic, other):
    zeros = [term for term in (symbolic, other) if isinstance(term, ZeroTangent | NoTangent)]
    for product in (symbolic * other, other * symbolic):
        assert product in zeros if zeros else product is MISSING


@quick
@given(VALUES, VALUES, st.integers(-3, 3))
def test_tangents_of_a_structure_form_a_vector_space(a, b, factor):
    left, right = Tangent(object, a=a, nested=[b, {"c": a}]), Tangent(object, a=b)
    assert factor * (left - right) == left * factor + -factor * right
    assert (left + ZeroTangent(), ZeroTangent() * left) == (left, ZeroTangent())
