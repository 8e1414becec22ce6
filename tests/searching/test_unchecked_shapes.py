"""A search must not hand torch's own kernels shapes that they trust."""

import pytest

import adcheck

torch = pytest.importorskip("torch")


def searched_shapes(function, *shapes):
    """Those that `function` came back from."""
    taken = set()

    def watched(*tensors):
        value = function(*tensors)
        taken.add(tuple(each.shape for each in tensors))
        return value

    torch.manual_seed(0)
    tensors = [torch.randn(shape, dtype=torch.float64) for shape in shapes]
    result = adcheck.check(watched, *tensors, reference=watched, search={"trials": 120})
    assert result.status == "pass", str(result)
    return taken


def test_a_private_function_keeps_the_sizes_that_were_equal():
    taken = searched_shapes(lambda v, g: torch._weight_norm(v, g, 0), (4, 8), (4, 1))
    assert all(len(v) == 2 and g == (v[0], 1) for v, g in taken)
    assert len({v[0] for v, _ in taken}) > 2 and len({v[1] for v, _ in taken}) > 2


def test_attention_has_a_value_for_each_key():
    taken = searched_shapes(torch.nn.functional.scaled_dot_product_attention, *[(1, 1, 4, 3)] * 3)
    assert all(k[-2] == v[-2] for _, k, v in taken)
    assert any(q[-2] != k[-2] for q, k, _ in taken)
