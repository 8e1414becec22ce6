"""Changes that no sum of the floating-point outputs shows, each beside a harmless edit that is like it."""

import json
from pathlib import Path

import pytest
from squares import SQUARES

from adcheck.baseline import measuring

GREEN = (0, [])


@pytest.fixture
def edits(project, record, gate):
    """Records `text` with `first` in place of its `$`, and gives the regressions of each of the others."""

    def run(text, first, *others, x, **keys):
        if keys.get("backends") in ("torch", "jax"):
            pytest.importorskip(keys["backends"])
        found = []
        for part in (first, *others):
            project.write("a.yaml", json.dumps({"code": text.replace("$", part), "inputs": {"x": x}, **keys}))
            if part is first:
                record("a.yaml")
                assert gate("a.yaml") == GREEN and Path("b.json").stat().st_size < 5_000
            else:
                found.append("; ".join(said for kind, _, said in gate("a.yaml")[1] if kind == "regression"))
        return found

    return run


def normal(size, dtype="float64"):
    return {"random": "normal", "shape": size, "dtype": dtype}


@pytest.mark.parametrize(
    ("before", "same", "other"),
    [
        ("xp.argmax(x)", "xp.argmin(-x)", "xp.argmin(x)"),
        ("x > 0", "-x < 0", "x < 0"),
        ("xp.argsort(x)", "xp.argsort(2 * x)", "xp.argsort(-x)"),
        ("{'n': 3, 'ok': True}", "{'steps': 3, 'ok': True}", "{'n': 3, 'ok': False}"),
        ("3", "1 + 2", "None"),
        ("{'a': x > 0, 'b': x < 0}", "{'b': x < 0, 'a': x > 0}", "{'b': x > 0, 'a': x < 0}"),
        ("('converged', 'in 1 ms')", "('converged', 'in 2 ms')", "('failed', 'in 1 ms')"),
    ],
)
def test_an_integer_output(edits, before, same, other):
    found = edits("f = lambda x: (x * x, $)", before, same, other, x=normal(40))
    assert not found[0] and "the discrete outputs changed" in found[1]


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_an_integer_output_in_a_framework(edits, backend):
    (found,) = edits("f = lambda x: (x * x, $)", "xp.argmax(x)", "xp.argmin(x)", x=[1, 2], backends=backend)
    assert "the discrete outputs changed" in found


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x >= 1", "x > 1"),
        ("2**62", "2**62 + 1"),
        ("np.arange(10**5)", "np.arange(10**5) + (np.arange(10**5) == 777)"),
        ("np.arange(6).reshape(2, 3)", "np.arange(6).reshape(3, 2)"),
        ("5", "__import__('secrets').randbits(40)"),
    ],
)
@pytest.mark.parametrize("keys", [{}, {"against": "lambda x: (x**2, 0)"}], ids=["alone", "against"])
def test_a_slight_change_to_an_integer_output(edits, before, after, keys):
    (found,) = edits("f = lambda x: (x * x, $)", before, after, x=[1, 2], **keys)
    assert "the discrete outputs changed" in found


@pytest.mark.parametrize("size", [8, 400])
def test_an_integer_that_rounding_decides_is_free_and_hides_no_other(edits, size):
    text = "def f(x):\n    zero, count = $\n    return x * x, zero > 0, count"
    one, other = "x * 0.1 * 3 - x * 3 * 0.1", "x * 0.7 * 3 - x * 3 * 0.7"
    found = edits(text, f"{one}, 7", f"{other}, 7", f"{one}, 8", x=normal(size))
    assert not found[0] and "the discrete outputs changed" in found[1]


def test_an_output_that_is_marked_as_not_differentiable(edits):
    marking = "ctx.mark_non_differentiable(total := $); return x * x, total"
    text = SQUARES["torch"].replace("return x * x", marking) + "f = square"
    found = edits(text, "x.sum()", "x.flip(0).sum()", "x.mean()", x=normal(5), backends="torch")
    assert not found[0] and "marked as not differentiable moved" in found[1]


DENSE = "A = np.random.default_rng(0).normal(size=(150, 200))\n$\nf = lambda x: A @ x"


@pytest.mark.parametrize("entry", [1e-12, 1e-17, 1e-40])
@pytest.mark.parametrize(
    "keys",
    [{"backends": "reverse"}, {"backends": "forward"}, {"vjp": "lambda x, v: A.T @ v"}],
    ids=["reverse", "forward", "vjp"],
)
def test_a_tiny_entry_of_a_dense_jacobian(edits, entry, keys):
    before = f"A[17, 123] = {entry}"
    found = edits(DENSE, before, f"{before}; A = A * 0.1 * 10", f"{before} * 1.01", x=normal(200), **keys)
    assert not found[0] and "moved: in at least one of 30,000" in found[1]


def test_a_tiny_entry_under_another_mode(project, record, gate):
    text = DENSE.replace("150", "20").replace("200", "50")
    keys = {"inputs": {"x": normal(50)}, "backends": "reverse"}
    record(project.write("a.yaml", json.dumps({"code": text.replace("$", "A[3, 4] = 1e-20"), **keys})))
    assert gate("a.yaml", "--backend", "forward") == GREEN
    project.write("a.yaml", json.dumps({"code": text.replace("$", "A[3, 4] = 2e-20"), **keys}))
    assert gate("a.yaml", "--backend", "forward")[0] == 1


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("zeros", ["A[3, 4] = A[5, 9] = 0", "A[:, ::2] *= np.arange(150)[:, None] == 0"])
@pytest.mark.parametrize("rows", [20, 150])
def test_a_constant_whose_zeros_are_rounding_errors(edits, dtype, zeros, rows):
    """Another rotation rounds otherwise, as another BLAS would."""
    rotation = "Q = np.linalg.qr(np.random.default_rng($).normal(size=(150, 150)))[0]"
    text = DENSE.replace("$", f"{zeros}\n{rotation}\nA = (Q.T @ (Q @ A))[:{rows}].astype('{dtype}')")
    assert edits(text, "1", "2", "3", x=normal(200, dtype), backends="reverse") == ["", ""]


def test_a_tiny_entry_beside_rounding_errors(edits):
    text = "f = lambda x: np.sum((x[1:] * 0.1 * 3 - x[1:] * 3 * 0.1) * x[1:]) + $ * x[0] + x[5]"
    same, *others = edits(text, "1e-25", "1e-24 / 10", "1.01e-25", "0", x=normal(60), backends="reverse")
    assert not same and all("the gradient moved" in each for each in others)


@pytest.mark.parametrize("size", [2, 12])
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_the_hessian_of_a_small_output(edits, mode, size):
    """At 0 neither the value nor the gradient moves."""
    text = "f = lambda x: np.stack([np.sum(np.cos(x)), $ * np.sum(x * x)])"
    found = edits(text, "1e-19", "1e-18 / 10", "2e-19", x=[0] * size, order=2, backends=mode)
    assert not found[0] and "the hessian moved" in found[1]


@pytest.mark.parametrize(("then", "now"), [(1e9, 0), (0, 1e9)], ids=["slower", "faster"])
def test_the_clock_has_no_say_once_a_jacobian_is_recorded(project, record, gate, monkeypatch, then, now):
    def write(entry):
        code = DENSE.replace("$", f"A[17, 123] = {entry}")
        project.write("a.yaml", json.dumps({"code": code, "inputs": {"x": normal(200)}, "timeout": 1000}))

    monkeypatch.setenv("ADCHECK_START_METHOD", "fork")
    monkeypatch.setattr(measuring, "_MOST_SECONDS", then)
    write(1e-20)
    record("a.yaml")
    monkeypatch.setattr(measuring, "_MOST_SECONDS", now)
    assert gate("a.yaml") == GREEN
    write(2e-20)  # which shows only in the whole
    assert gate("a.yaml")[0] == bool(then)


@pytest.mark.parametrize(
    ("size", "scale", "dtype", "backend", "factor"),
    [
        *((size, scale, "float16", "reverse", 1.005) for size in (3, 300) for scale in (1, 1e-3)),
        (300, 1e-3, "bfloat16", "torch", 1.02),
    ],
)
def test_half_precision_is_held_to_its_rounding(edits, size, scale, dtype, backend, factor):
    before, same, other = f"x * x * {scale}", f"(0.3 * x) * (x * {scale / 0.3})", f"x * x * {scale * factor}"
    x = normal(size, dtype)
    if backend == "torch":
        x = {"expr": f"__import__('torch').linspace(-1, 2, {size}).bfloat16()"}
    found = edits("f = lambda x: $", before, same, other, x=x, backends=backend)
    assert not found[0] and "the value moved" in found[1]


@pytest.mark.parametrize("where", ["np.arange(300) == 77", "(np.arange(300) % 2 - 0.5)"])
def test_moves_in_half_precision_that_leave_the_mean(edits, where):
    text = f"w = (1 + $ * ({where})).astype('float16')\nf = lambda x: w * (2 + np.sin(x))"
    (found,) = edits(text, "0", "0.02", x=normal(300, "float16"), backends="reverse")
    assert "the value moved" in found


def test_half_precision_that_barely_depends_on_its_input(edits):
    """No nudge changes how it is rounded."""
    text = "b = np.random.default_rng(0).normal(size=300).astype('float16')\nf = lambda x: $"
    parts = "(x * 1e-3 + b) * 1.7", "x * 1.7e-3 + b * 1.7", "(x * 1e-3 + b) * 1.71"
    found = edits(text, *parts, x=normal(300, "float16"), backends="reverse")
    assert not found[0] and "the value moved" in found[1]


@pytest.mark.parametrize("after", ["y[:, [2, 1, 0, 3]]", "y * np.array([1, -1, 1, 1])", "np.conj(y)"])
def test_a_kernel_that_changes_with_its_plain_version(edits, after):
    """Neither a norm nor a sum of every other column moves."""
    text = "def f(x):\n    y = x * x * (1 + 2j)\n    return $\nplain = lambda x: f(x)"
    same, other = edits(text, "y", "y * 0.1 * 10", after, x=normal([5, 4]), against="plain")
    assert not same and "the value moved" in other
