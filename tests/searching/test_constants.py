"""Constants stay within what they can mean, and move far enough to matter."""

import numpy as np
import pytest
from click.testing import CliRunner

import adcheck
from adcheck_cli.main import main

X = np.array([0.3, 1.2, 2.2, 0.7])


def trigger(function, gradient, x=X, bounds=None, seed=0, **constants):
    result = adcheck.check(
        function, x, gradient=gradient, constants=constants, bounds=bounds, search=True, seed=seed
    )
    assert result.status == ("fail" if result.trigger else "pass"), str(result)
    return result.trigger.removeprefix("fails when ")


@pytest.mark.parametrize("knots", [[0, 0.9, 2, 3.1], [0, 1.5, 3.1], [0.0, 1, 2, 4], [0, 1, 2, 3], [-1, 2, 5]])
def test_distinct_knots_stay_distinct(knots):
    def gradient(x, xp, fp):
        k = np.clip(np.searchsorted(xp, x) - 1, 0, len(xp) - 2)
        return (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k]) * ((x > xp[0]) & (x < xp[-1]))

    heights = np.array([1, -0.4, 0.7, 2])[: len(knots)]
    assert not trigger(
        lambda x, xp, fp: np.sum(np.interp(x, xp, fp)), gradient, xp=np.array(knots), fp=heights
    )


@pytest.mark.parametrize("grid", [[1, 3, 4, 8], [0, 1, 2, 3], [1, 3, 3, 8], [9, 5, 4, 1], [3.5, 2, 1, 0.2]])
def test_a_sorted_grid_stays_sorted(grid):
    def gradient(u, t):
        steps = 2 * np.diff(u) * abs(np.diff(t)) * np.sign(grid[1] - grid[0])
        return np.r_[0, steps] - np.r_[steps, 0]

    assert not trigger(lambda u, t: np.sum(np.diff(u) ** 2 * np.diff(t)), gradient, t=np.array(grid))


@pytest.mark.parametrize("dtype", [int, float])
def test_whole_positions_become_uneven(dtype):
    found = trigger(
        lambda x, at: np.sum(np.sin(x + at)),
        lambda x, at: np.cos(x + np.arange(len(at))),
        at=np.arange(4, dtype=dtype),
    )
    assert found == "at is moved a little"


@pytest.mark.parametrize("index", [[0, 1, 2, 3], [0, 2, 3, 4]])
def test_sorted_indices_may_repeat(index):
    def gradient(x, index):
        found = np.zeros_like(x)
        found[index] = 1
        return found

    found = trigger(lambda x, index: np.sum(x[index]), gradient, np.r_[X, 1.7], index=np.array(index))
    assert found == "index has a repeated entry"


def poisson(mu, y):
    return np.sum(mu - y * np.log(mu))


@pytest.mark.parametrize("counts", [np.array([2, 5, 1, 3]), 3])
def test_a_count_turns_negative_only_if_its_bounds_allow(counts):
    def gradient(mu, y):
        return np.where(y > 0, 1 - y / mu, 1)

    assert not trigger(poisson, gradient, y=counts)
    assert trigger(poisson, gradient, bounds={"y": (-5, None)}, y=counts) in (
        "y has a negative entry",
        "y is -1",
    )


@pytest.mark.parametrize("dtype", [int, float])
def test_bounds_hold_for_a_constant(dtype):
    def gradient(mu, y):
        return 1 - np.clip(y, 1, 6) / mu

    counts = np.array([2, 5, 1, 3], dtype)
    assert trigger(poisson, gradient, y=counts)
    assert not trigger(poisson, gradient, bounds={"y": (1, 6)}, y=counts)


def test_a_scenario_may_bound_a_constant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "counts.yaml").write_text(
        'function: "lambda x, y: np.sum(x * y)"\ngradient: "lambda x, y: np.maximum(y, 1) + 0 * x"\n'
        "inputs: {x: [0.5, 1.5, 2.0]}\nconstants: {y: {value: [2, 5, 1], bounds: [1, null]}}\nsearch: true\n"
    )
    assert CliRunner().invoke(main, ["run", "counts.yaml"]).exit_code == 0


def test_ones_are_not_called_a_mask_if_any_other_count_fails():
    found = trigger(lambda x, n: np.sum(n * np.sin(x)), lambda x, n: np.cos(x), n=np.ones(4, int))
    assert found == "n is not exactly 1"


@pytest.mark.parametrize("count", [len, lambda y: np.sum(~np.isnan(y))])
def test_an_objective_may_count_only_its_data(count):
    y = np.array([1.1, 0.2, -0.7, 0.5])
    assert not trigger(lambda mu, y: np.nanmean((y - mu) ** 2), lambda mu, y: 2 * (mu - y) / count(y), y=y)


@pytest.mark.parametrize("scale", [1, 1e-3, -300])
@pytest.mark.parametrize(("clip", "default"), [(np.minimum, np.inf), (np.maximum, -np.inf)])
def test_an_infinite_default_becomes_finite(clip, default, scale):
    def function(x, cap=default):
        return np.sum(clip(x, cap) ** 2)

    assert "cap is" in trigger(function, lambda x, cap=default: 2 * clip(x, cap), scale * X)
    assert not trigger(function, lambda x, cap=default: 2 * x * (clip(x, cap) == x), scale * X)


def test_equal_weights_are_called_unequal_if_any_common_weight_passes():
    def found(gradient):
        return trigger(lambda x, w: np.sum(w * np.sin(x)), gradient, w=np.ones(4))

    assert found(lambda x, w: w.mean() * np.cos(x)) == "w has unequal entries"
    assert found(lambda x, w: np.cos(x)) == "w is not exactly 1"


def test_lengths_with_no_padding_do_not_outgrow_their_rows():
    def mask(x, lengths):
        return np.arange(x.shape[1]) < lengths[:, None]

    def gradient(x, lengths):
        return np.cos(x) * mask(x, lengths) / np.maximum(mask(x, lengths).sum(1, keepdims=True), 1)

    def function(x, lengths):
        return np.sum(np.sin(x) * mask(x, lengths) / np.maximum(lengths[:, None], 1))

    x = np.linspace(0.1, 2, 18).reshape(3, 6)
    assert not trigger(function, gradient, x, lengths=np.full(3, 6))


def test_bounds_hold_for_a_list_of_integers():
    def found(bounds):
        return trigger(
            lambda x, y: np.sum(x * y), lambda x, y: np.maximum(y, 1) + 0 * x, bounds=bounds, y=[2, 5, 1, 3]
        )

    assert found(None) and not found({"y": (1, None)})


def test_weights_keep_their_sum_unless_the_function_divides_by_it():
    def found(function, gradient):
        return trigger(function, gradient, w=np.array([0.1, 0.4, 0.3, 0.2]))

    def average(x, w):
        return np.average(np.sin(x), weights=w)

    def right(x, w):
        return w * np.cos(x) / w.sum(-1, keepdims=True)

    assert found(average, lambda x, w: w * np.cos(x))
    assert not found(average, lambda x, w: w * np.cos(x) / w.sum())
    assert not found(lambda x, w: np.sum(w * np.sin(x)), right)
