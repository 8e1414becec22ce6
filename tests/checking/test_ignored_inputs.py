"""An input that the output ignores has a slope of zero, which a claim can miss like any other."""

import numpy as np
import pytest

import adcheck

X = np.array([0.9, -0.6, 1.7, 2.4, -1.1])
KEPT = np.array([True, False, True, True, False])

# Each is the sum of cosh over the kept entries, up to a constant.
WAYS_TO_IGNORE = {
    "zero weight": lambda x: KEPT @ np.cosh(np.clip(x, -50, 50)),
    "zero weight times an overflow": lambda x: KEPT @ np.cosh(x),
    "indexing": lambda x: np.cosh(x[KEPT]).sum(),
    "replacement": lambda x: np.cosh(np.where(KEPT, x, 0.25)).sum(),
    "clipping": lambda x: np.cosh(np.maximum(x, 0)).sum(),
}
FORMS = {
    "gradient": lambda slope: slope,
    "vjp": lambda slope: lambda x, dy: dy * slope(x),
    "jvp": lambda slope: lambda x, v: slope(x) @ v,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("f", WAYS_TO_IGNORE.values(), ids=WAYS_TO_IGNORE)
def test_a_forgotten_mask_fails_at_the_masked_entries(f, form):
    assert adcheck.check(f, X, **{form: FORMS[form](lambda x: KEPT * np.sinh(x))}).status == "pass"
    result = adcheck.check(f, X, **{form: FORMS[form](np.sinh)})
    assert sorted((each.index, each.expected) for each in result.mismatches) == [((1,), 0), ((4,), 0)]


def test_an_argument_that_is_never_read_has_no_slope():
    def area(width, height, depth):
        return width * height

    assert adcheck.check(area, 2.0, 3.0, 4.0, gradient=lambda w, h, d: (h, w, 0.0)).status == "pass"
    result = adcheck.check(area, 2.0, 3.0, 4.0, gradient=lambda w, h, d: (h, w, w * h))
    assert [each.input for each in result.mismatches] == ["depth"]


@pytest.mark.parametrize("seed", range(5))
def test_the_padding_of_a_batch_gets_no_gradient(seed):
    scores = np.random.default_rng(seed).normal(size=(3, 6))
    is_token = np.arange(6) < np.array([[6], [4], [5]])

    def loss(scores):
        return np.logaddexp(0, -scores)[is_token].sum()

    def unmasked(scores):
        return -1 / (1 + np.exp(scores))

    assert adcheck.check(loss, scores, gradient=lambda s: is_token * unmasked(s)).status == "pass"
    result = adcheck.check(loss, scores, gradient=unmasked)
    assert sorted(each.index for each in result.mismatches) == [(1, 4), (1, 5), (2, 5)]


def test_one_ignored_input_is_found_among_thousands():
    x = np.random.default_rng(0).uniform(0.5, 2, 3000)
    result = adcheck.check(lambda x: np.log(x[:-1]).sum(), x, gradient=np.reciprocal)
    assert [each.index for each in result.mismatches] == [(2999,)]


@pytest.mark.parametrize("missing", [np.nan, -np.inf, np.inf])
@pytest.mark.parametrize(("claimed", "status"), [(0.0, "pass"), (np.nan, "fail"), (0.5, "fail")])
def test_the_claim_at_a_missing_value_must_be_zero(missing, claimed, status):
    result = adcheck.check(
        lambda x: np.cosh(x[KEPT]).sum(),
        np.where(KEPT, X, missing),
        gradient=lambda x: np.where(KEPT, np.sinh(x), claimed),
    )
    assert result.status == status
    assert {each.index for each in result.mismatches} == ({(1,), (4,)} if status == "fail" else set())
