"""Any change to an option weakens a check, unless its direction is known to be stricter."""

import pytest

from adcheck.baseline import terms
from adcheck.baseline.terms import changed_terms, terms_of
from adcheck.options import Options


def weakens(old, new):
    return any(weaker for weaker, _ in changed_terms(old, new, (1e-6, 1e-6)))


@pytest.mark.parametrize(
    ("weaker", "stricter"),
    [
        ({}, {"against": True}),
        ({"modes": "reverse"}, {}),
        ({"modes": "reverse"}, {"modes": ["forward", "reverse"]}),
        ({"search.trials": 10}, {"search.trials": 20}),
        ({"options.reduction": ["sum"]}, {"options.reduction": ["mean", "sum"]}),
        ({"budget.seconds": 1.0}, {"budget.seconds": 2.0}),
        ({"tolerance.rtol": 1e-5}, {}),
        ({}, {"tolerance.rtol": 1e-7}),
        ({"expect.rules": ["a"]}, {"expect.rules": ["a", "b"]}),
        ({"broken.torch": True}, {}),
    ],
)
def test_known_directions(weaker, stricter):
    assert weakens(stricter, weaker) and not weakens(weaker, stricter)


def test_a_key_that_the_gate_has_not_heard_of_is_watched(monkeypatch):
    class Later(Options):
        novelty: dict | None = None

    monkeypatch.setitem(terms.DEFAULTS, "novelty", None)
    plain, one, two = (terms_of(Later(novelty=each)) for each in (None, {"n": 1}, {"n": 2}))
    assert (plain, one) == ({}, {"novelty.n": 1})
    assert weakens(plain, one) and weakens(one, plain) and weakens(one, two) and weakens(two, one)


def test_comparing_a_function_with_itself_is_a_change():
    assert weakens({"against": True}, {"against": "the function itself"})
