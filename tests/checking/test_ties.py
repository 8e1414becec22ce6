import numpy as np
import pytest

import adcheck


def winners(x, shared):
    """The gradient of the largest entry along the last axis, with a tie shared or counted in full."""
    mask = x == x.max(-1, keepdims=True)
    return mask / mask.sum(-1, keepdims=True) if shared else 1.0 * mask


SIGNS = np.array([1.0, -1.0, -1.0, 1.0])
POOLS = np.array([[2.0, 2, 0, 1], [1, 1, 1, -1], [0, 3, 3, 2], [-1, 0, 1, 1]])
TIES = {
    "opposite signs": (
        lambda x: np.abs(x).max(),
        lambda x, shared: np.sign(x) * winners(np.abs(x), shared),
        np.array([0.4, 2.0, -2.0]),
    ),
    "beside another kink": (
        lambda x: x[1:].max() + np.maximum(x[0], 0),
        lambda x, shared: np.r_[x[0] > 0, winners(x[1:], shared)],
        np.array([0.0, 3.0, 3.0]),
    ),
    "top and bottom": (
        lambda x: x.max() - x.min(),
        lambda x, shared: winners(x, shared) - winners(-x, shared),
        np.array([2.0, -1.0, 0.5, 2.0, -1.0]),
    ),
    "pools of either sign": (
        lambda x: SIGNS @ x.max(1),
        lambda x, shared: SIGNS[:, None] * winners(x, shared),
        POOLS,
    ),
    "other units": (
        lambda x: (x * [1.0, 1024.0]).max(),
        lambda x, shared: winners(x * [1.0, 1024.0], shared) * [1.0, 1024.0],
        np.array([1.0, 1 / 1024]),
    ),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", TIES)
def test_a_tie_must_be_shared(name, dtype):
    f, gradient, x = TIES[name]
    for seed in range(3):
        assert (
            adcheck.check(f, x.astype(dtype), gradient=lambda x: gradient(x, True), seed=seed).status
            == "pass"
        )
        result = adcheck.check(f, x.astype(dtype), gradient=lambda x: gradient(x, False), seed=seed)
        assert result.status == "fail" and "tied entries" in result.mismatches[0].note


@pytest.mark.parametrize("form", ["vjp", "jvp"])
def test_a_tie_in_one_of_many_outputs(form):
    x = np.random.default_rng(0).normal(size=(14, 3))
    x[5] = [1.0, -2.0, 1.0]

    def claim(shared):
        if form == "vjp":
            return {"vjp": lambda x, seed: seed[:, None] * winners(x, shared)}
        return {"jvp": lambda x, tangent: (tangent * winners(x, shared)).sum(1)}

    assert adcheck.check(lambda x: x.max(1), x, **claim(True)).status == "pass"
    result = adcheck.check(lambda x: x.max(1), x, **claim(False))
    assert {each.index for each in result.mismatches} == {(5, 0), (5, 2)}


def test_a_tie_with_the_floor_of_a_relu():
    def f(x):
        return np.maximum(x[:3].max(), 0) + np.abs(x[3:]).sum()

    def gradient(x, shared):
        return np.r_[winners(x[:3], shared) * (x[:3].max() >= 0), np.sign(x[3:])]

    x = np.zeros(5)
    assert adcheck.check(f, x, gradient=lambda x: gradient(x, True)).status == "pass"
    assert adcheck.check(f, x, gradient=lambda x: gradient(x, False)).status == "fail"


def test_any_face_of_a_saddle_is_valid():
    def f(x):
        return np.abs(x[0] + x[1]) - 0.5 * np.abs(x[0] - x[1])

    for first, second in [(1, 1), (1, -1), (-1, 1), (0, 0)]:

        def gradient(x, first=first, second=second):
            a, b = np.sign(x[0] + x[1]) or first, 0.5 * (np.sign(x[0] - x[1]) or second)
            return np.array([a - b, a + b])

        assert adcheck.check(f, np.zeros(2), gradient=gradient).status == "pass"


@pytest.mark.parametrize("seed", range(3))
def test_one_tie_among_a_thousand_entries(seed):
    x = np.random.default_rng(seed).normal(size=(330, 3))
    x[200, 1:] = 5.0

    def check(shared):
        return adcheck.check(
            lambda x: x.max(1), x, vjp=lambda x, v: v[:, None] * winners(x, shared), seed=seed
        )

    assert check(True).status == "pass"
    assert {each.index for each in check(False).mismatches} == {(200, 1), (200, 2)}


@pytest.mark.parametrize(
    ("at_zero", "status"), [([0.8, -0.9, 0.7], "pass"), ([0.4, -0.4, 0.3], "pass"), ([0, 0, 0], "fail")]
)
def test_a_norm_at_zero_allows_a_ball_and_not_a_box(at_zero, status):
    tilt = np.array([0.8, -0.9, 0.7])

    def gradient(x):
        return tilt + x / np.linalg.norm(x) if x.any() else np.array(at_zero, float)

    assert (
        adcheck.check(lambda x: np.linalg.norm(x) + tilt @ x, np.zeros(3), gradient=gradient).status == status
    )


@pytest.mark.parametrize("tied", [0.0, 1.5])
def test_the_middle_of_a_tie_is_flat_along_each_axis_and_still_has_slopes(tied):
    x = np.r_[np.full(5, tied), 4.0, -3.0]
    assert (
        adcheck.check(np.sort, x, jacobian=lambda x: np.eye(7)[np.argsort(x, kind="stable")]).status == "pass"
    )

    def check(divisor):
        return adcheck.check(
            np.median, x, gradient=lambda x: (mask := 1.0 * (x == np.median(x))) / divisor(mask)
        )

    assert (check(np.sum).status, check(np.max).status) == ("pass", "fail")


def test_a_slope_beyond_every_face_fails():
    def gradient(x):
        return np.where(x == 0, 1.5, np.sign(x))

    assert adcheck.check(lambda x: np.abs(x).sum(), np.array([0.0, 1.0]), gradient=gradient).status == "fail"


@pytest.mark.parametrize("seed", [81, 97, 504, 664, 741, 815, 968])
def test_a_narrow_face_of_many_crossing_kinks_is_not_refuted(seed):
    rng = np.random.default_rng(seed)
    x, matrix, weights = 1.0 * rng.integers(-1, 2, 6), rng.integers(-1, 2, (8, 6)), rng.normal(size=8)
    result = adcheck.check(
        lambda x: np.maximum(matrix @ x, 0) @ weights,
        x,
        gradient=lambda x: weights * (matrix @ x > 0) @ matrix,
        seed=seed,
    )
    assert result.status != "fail"


def test_a_tie_in_a_pullback_that_is_built_whole():
    x = np.random.default_rng(0).normal(size=(14, 3)).astype(np.float32)
    x[5] = [1.0, -2.0, 1.0]
    result = adcheck.check(
        lambda x: x.astype(np.float32).max(1), x, vjp=lambda x, v: v[:, None] * winners(x, False)
    )
    assert {each.index for each in result.mismatches} == {(5, 0), (5, 2)}


@pytest.mark.parametrize("count", [5, 40])
def test_a_quantile_of_equal_entries_may_take_any_face(count):
    rank, share = divmod(0.3 * (count - 1), 1)

    def status(total):
        def gradient(x):
            found = np.zeros(count)
            found[np.argsort(x, kind="stable")[int(rank) :][:2]] = total * (1 - share), total * share
            return found

        return adcheck.check(lambda x: np.quantile(x, 0.3), np.ones(count), gradient=gradient).status

    assert status(1) == "pass" and status(2) != "pass"


@pytest.mark.parametrize("weight", [1e-2, 1e-4])
@pytest.mark.parametrize("shares", [False, True])
def test_a_tie_beside_a_larger_smooth_term(weight, shares):
    def gradient(x):
        is_top = x == x.max()
        return weight * is_top / (is_top.sum() if shares else 1) + 2 * x

    result = adcheck.check(lambda x: weight * x.max() + x @ x, np.array([4.0, 4, 1]), gradient=gradient)
    assert result.status == ("pass" if shares else "fail")


@pytest.mark.parametrize(("count", "curvature"), [(72, 20), (300, 0), (300, 20), (1500, 20)])
def test_one_face_of_a_rank_among_many_ties_passes(count, curvature):
    rng = np.random.default_rng(count)
    x, rank = np.where(rng.random(count) < 0.7, 0.125, rng.normal(size=count)), 2 * count // 5
    order = rng.permutation(count)  # so no simple order breaks the tie

    def gradient(x, share):
        chosen = order[np.argsort(x[order], kind="stable")[rank]]
        return share * (np.arange(count) == chosen) + 2 * curvature * (x - 3)

    def status(share):
        return adcheck.check(
            lambda x: np.sort(x)[rank] + curvature * np.sum((x - 3) ** 2),
            x,
            gradient=lambda x: gradient(x, share),
        ).status

    assert (status(1), status(2)) == ("pass", "fail")


def test_kinks_that_were_not_counted_are_given_as_a_bound():
    x = np.random.default_rng(0).normal(size=300) * (np.arange(300) % 3 > 0)
    assert "at a kink in 100 of" in str(adcheck.check(lambda x: abs(x).sum(), x, gradient=np.sign))
    assert "at a kink in up to " in str(adcheck.check(np.abs, x, jvp=lambda x, t: t * np.sign(x)))


def test_no_faces_are_looked_for_where_the_claim_only_swings():
    """The noise hides the ripple, which long steps therefore leave out."""
    x, is_used = np.random.default_rng(0).normal(size=(2, 40))

    def loss(x):
        v = x.astype("f4") * (is_used > 0)
        return np.float64(np.mean(v + np.sin(32 * v) / 512) + np.float32(1000))

    def gradient(x):
        return (1 + np.cos(32 * x) / 16) * (is_used > 0) / len(x)

    check = adcheck.check(loss, x.astype("f4"), gradient=gradient).checks[0]
    assert check.status != "fail" and check.calls < 2000


def middle(x):
    return np.eye(len(x))[np.argsort(x, kind="stable")[len(x) // 2]]


MEDIANS = {
    "one face": (middle, "pass"),
    "shared": (lambda x: (x == np.median(x)) / np.sum(x == np.median(x)), "pass"),
    "zero": (lambda x: 0 * x, "fail"),
    "halved": (lambda x: middle(x) / 2, "fail"),
    "zero at a tie": (lambda x: middle(x) * (np.sum(x == np.median(x)) == 1), "fail"),
}


@pytest.mark.parametrize("x", [[1, 2, 2, 2, 3], [3, 3, 3, 2, 5, 2, 4, 2, 3], np.arange(101) * 7 % 5 + 1])
@pytest.mark.parametrize("name", MEDIANS)
def test_a_median_inside_a_tie_is_flat_along_every_axis(name, x):
    claim, status = MEDIANS[name]
    for seed in range(4):
        result = adcheck.check(
            lambda x: np.median(x) ** 2,
            np.array(x, float),
            gradient=lambda x: 2 * np.median(x) * claim(x),
            seed=seed,
        )
        assert result.status == status
