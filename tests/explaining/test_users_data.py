"""Whatever holds the user's data, it is afterwards as it was."""

import numpy as np
import pytest

import adcheck

X = np.array([0.5, -1.0, 2.0])

WRAPPER = """
class Labelled:
    shape, dtype = (3,), float
    def __init__(self, values):
        self.values = values
    def __getitem__(self, at):
        return self.values[at]
    def __setitem__(self, at, value):
        self.values[at] = value
    def __mul__(self, times):
        return Labelled(self.values * times)
"""


def blame_of(model, **keywords):
    return adcheck.check(model.f, X, gradient=model.gradient, **keywords).explain().blame


@pytest.mark.parametrize(
    ("start", "data"),
    [
        ("import pandas as pd", "pd.Series([1.0, 2.0, 5.0])"),
        ("import pandas as pd", "pd.array([1.0, 2.0, 5.0])"),
        ("import array", "array.array('d', [1, 2, 5])"),
        ("import collections", "collections.UserList([1.0, 2.0, 5.0])"),
        ("", "np.ma.array([1.0, 2.0, 5.0])"),
        ("", "np.array([1.0, 2.0, 5.0], object)"),
        ("", "bytearray([1, 2, 5])"),
        (WRAPPER, "Labelled(np.array([1.0, 2.0, 5.0]))"),
    ],
    ids=["series", "extension", "array", "list", "masked", "objects", "bytes", "wrapper"],
)
def test_data_is_unchanged_by_an_edit_that_writes_into_it(module, start, data):
    """Without `* 1`, the loop writes into `Y`."""
    model = module(f"""{start}
Y = {data}
def f(x):
    return sum(3 * Y[i] * np.sin(x[i]) ** 2 for i in range(3))
def gradient(x):
    y = Y * 1
    for i in range(3):
        y[i] = 6 * y[i]
    return np.array([y[0], y[1], y[2]], float) * np.sin(x)
""")
    assert "np.cos(x)" in blame_of(model).fix
    assert [model.Y[i] for i in range(3)] == [1, 2, 5]


def test_a_pandas_index_of_names_prevents_no_edit(module):
    model = module("""
        import pandas as pd
        NAMES = pd.DataFrame(columns=["a", "b", "c"]).columns
        def f(x):
            return np.sum(x[: len(NAMES)] ** 3)
        def gradient(x):
            return 3 * x[: len(NAMES)]
    """)
    assert "** 2" in blame_of(model).fix.replace("**2", "** 2")
    assert list(model.NAMES) == ["a", "b", "c"]


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_data_frame_keeps_its_columns(module, is_constant):
    parameter = ", df" * is_constant
    model = module(f"""
        import pandas as pd
        df = pd.DataFrame({{"x": [0.1, -0.4, 0.6], "y": [1.0, 2.0, 0.5]}})
        def f(b{parameter}):
            return np.sum((df["y"] - np.exp(b * df["x"])) ** 2)
        def gradient(b{parameter}):
            d = df * 1
            d["mu"] = np.exp(b * d["x"])
            d["y"] -= d["mu"]
            return np.array(-2 * d["y"] * d["x"])
    """)
    before, manager = model.df.copy(), model.df._mgr
    assert "mu" in blame_of(model, constants={"df": model.df} if is_constant else {}).fix
    assert model.df.equals(before) and str(model.df) == str(before) and model.df._mgr is manager


@pytest.mark.parametrize("layout", ["csr", "lil", "dok"])
def test_a_sparse_matrix_keeps_its_entries(module, layout):
    model = module(f"""
        import scipy.sparse as sp
        A = sp.csr_array(np.triu(np.exp(np.arange(9.0).reshape(3, 3) / 7))).asformat({layout!r})
        def f(x):
            return np.sum(A @ x + x**3)
        def gradient(x):
            J = A * 1
            J.setdiag(J.diagonal() + 3 * x)
            return J.T @ np.ones(3)
    """)
    before = model.A.toarray()
    result = blame_of(model)
    assert np.array_equal(model.A.toarray(), before) and "3 * x" in result.fix


def test_a_view_of_a_matrix_still_writes_into_it(module):
    model = module("""
        import scipy.sparse as sp
        A = sp.csr_array(np.eye(3))
        entries = A.data[:]
        def f(x):
            entries[:] = x
            return np.sum(A @ x)
        def gradient(x):
            return -2 * x
    """)
    assert blame_of(model).fix.strip() == "return 2 * x"


def test_no_edit_is_tried_beside_data_that_cannot_be_put_back(module):
    model = module("""
        import mmap
        DATA = mmap.mmap(-1, 3)
        def f(x):
            return x @ x + DATA[0]
        def gradient(x):
            return x
    """)
    with model.DATA:
        assert "your mmap" in blame_of(model).unmended


@pytest.mark.parametrize("layout", ["to_dense", "to_sparse", "to_sparse_csr"])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_tensor_is_put_back(layout):
    from adcheck.explaining.mending.state import State

    torch = pytest.importorskip("torch")
    tensor = getattr(torch.eye(3), layout)()
    with State([tensor]).protected():
        tensor.mul_(2)
        tensor.unsqueeze_(0) if layout == "to_dense" else tensor.add_(getattr(torch.ones(3, 3), layout)())
    assert tensor.to_dense().equal(torch.eye(3))
