import copy
import pickle
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

import adcheck

X = np.array([0.7, -1.3, 0.4, 1.9])
WRONG = "def f(x):\n    return x @ x\ndef gradient(x):\n    return x"


def test_explain_gives_the_same_result_with_more_in_it(module):
    model = module(WRONG)
    result = adcheck.check(model.f, X, gradient=model.gradient)
    explained = result.explain()
    assert result.blame is None and msgspec.structs.replace(explained, blame=None, explanation=None) == result
    assert str(explained).splitlines()[-4:-1] == [
        f"  {explained.blame.file}:5 in gradient",
        "  - return x",
        "  + return 2 * x",
    ]


def test_a_result_stays_plain_data():
    result = adcheck.check(lambda x: x @ x, X, gradient=lambda x: x)
    for each in (result, result.explain()):
        twins = pickle.loads(pickle.dumps(each)), copy.deepcopy(each)
        twins += (msgspec.json.decode(msgspec.json.encode(each), type=adcheck.Result),)
        assert all(twin == each and str(twin) == str(each) for twin in twins)
    with pytest.raises(ValueError, match="no function to rerun"):
        pickle.loads(pickle.dumps(result)).explain()


def test_the_point_is_the_one_that_was_checked():
    x = X.copy()
    result = adcheck.check(lambda x: x @ x, x, gradient=lambda x: x)
    x[:] = 0
    assert result.explain().status == "fail"


def test_a_pass_is_explained_too():
    explained = adcheck.check(np.sin, X).explain()
    assert explained.blame is None and "noise (.)" in str(explained)


def test_importing_adcheck_loads_none_of_it():
    script = "import adcheck, sys; sys.exit('adcheck.explaining' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


MODELS = {
    "closure": """
        import math
        SCALE = np.array([1.0, 2.0, 3.0, 4.0])
        def make(k):
            def f(x):
                return math.pi * k * np.sum(SCALE * helper(x))
            return f, lambda x: math.pi * SCALE * np.cos(x)
        def helper(x):
            return np.sin(x)
        f, gradient = make(1.7)
    """,
    "class": """
        class Model:
            def __init__(self):
                self.k = 1.7
            def f(self, x):
                return self.k * x @ x
            def gradient(self, x):
                return self.k * x
        f, gradient = Model().f, Model().gradient
    """,
    "rrule": """
        @adcheck.primitive
        def cube(x):
            return x**3
        @adcheck.rrule(cube)
        def cube_rule(x):
            return cube(x), lambda dy: (dy * x**2,)
        f = lambda x: np.sum(cube(np.sin(x)))
    """,
    "torch": """
        import torch
        class Cube(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x**3
            @staticmethod
            def backward(ctx, dy):
                return dy * ctx.saved_tensors[0] ** 2
        layer = torch.nn.Linear(4, 2).double()
        f = lambda x: Cube.apply(layer(x))
    """,
    "jax": """
        import jax
        cube = jax.custom_vjp(lambda x: x**3)
        cube.defvjp(lambda x: (x**3, x), lambda x, dy: (dy * x**2,))
        f = cube
    """,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_reproduction_fails_in_a_process_of_its_own(project, module, name):
    backends = pytest.importorskip(name).__name__ if name in ("torch", "jax") else None
    model = module(MODELS[name])
    result = adcheck.check(model.f, X, gradient=getattr(model, "gradient", None), backends=backends)
    np.random.seed(3)
    explained = result.explain(repro=Path("out/small.yaml"))
    assert np.random.random() == np.random.RandomState(3).random()
    assert "adcheck run" in str(explained), explained.explanation.repro_summary
    Path(model.__file__).unlink()
    outcome = project.subprocess("run", "out/small.yaml")
    assert outcome.code == 1 and "times what it should be" in outcome.out


def test_a_reproduction_never_overwrites_unasked(project, module):
    model = module(WRONG)
    result = adcheck.check(model.f, X, gradient=model.gradient)
    Path("small.yaml").write_text("precious")
    with pytest.raises(FileExistsError):
        result.explain(repro="small.yaml")
    with pytest.raises(ValueError, match="yaml"):
        result.explain(repro=model.__file__, force=True)
    assert Path("small.yaml").read_text() == "precious"
    result.explain(repro="small.yaml", force=True)
    assert list(project.statuses("small.yaml").values()) == ["fail"]


def test_code_with_no_source_gets_no_edit_and_no_reproduction(project):
    f, gradient = eval("lambda x: x @ x, lambda x: x")
    explained = adcheck.check(f, X, gradient=gradient).explain(repro="small.yaml")
    assert "source is not at hand" in explained.blame.unmended
    assert "No reproduction was written" in str(explained) and not Path("small.yaml").exists()


def test_a_failed_assertion_says_how_to_explain_it(module):
    model = module(WRONG)
    with pytest.raises(AssertionError, match=r"\.explain\(\)") as caught:
        adcheck.assert_gradients(model.f, X, gradient=model.gradient)
    assert caught.value.result.explain().blame.fix == "    return 2 * x"
