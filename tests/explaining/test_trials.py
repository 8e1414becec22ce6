"""What a trial edit may not do."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import adcheck
from adcheck.explaining.mending import effects, limits

X = np.array([0.7, -1.3, 0.4, 1.9])


def blame_of(model):
    return adcheck.check(model.f, X, gradient=model.gradient).explain().blame


def test_the_code_and_its_file_are_left_as_they_were(module):
    model = module("def f(x):\n    return x @ x\ndef gradient(x):\n    return x")
    before = model.gradient.__code__, model.f.__code__, set(vars(model)), Path(model.__file__).read_bytes()
    assert blame_of(model).fix
    assert before == (
        model.gradient.__code__,
        model.f.__code__,
        set(vars(model)),
        Path(model.__file__).read_bytes(),
    )


@pytest.mark.parametrize("is_mapped", [False, True])
def test_data_that_an_edit_writes_into_is_unchanged(module, tmp_path, is_mapped):
    np.save(path := tmp_path / "data.npy", data := np.array([1.234567, 2.345678, 3.456789, 4.567891]))
    model = module(f"""
        import functools
        DATA = np.load({str(path)!r}, mmap_mode={"r+" if is_mapped else None!r})
        class Cache:
            last = None
        @functools.cache
        def scale(n):
            return 3.0 * n / n
        def f(x):
            return 3 * np.sum(DATA * np.sin(x) * np.exp(x))
        def gradient(x):
            g = DATA * np.exp(x)
            g *= np.cos(x)
            Cache.last = g
            return scale(len(x)) * g
    """)
    unedited = model.gradient(X)
    assert "np.sin(x)" in blame_of(model).fix
    assert (
        np.array_equal(model.DATA, data)
        and np.array_equal(np.load(path), data)
        and model.DATA.flags.writeable
    )
    assert np.array_equal(model.gradient(X), unedited)
    assert [model.scale(n) for n in range(1, 9)] == [3.0] * 8


@pytest.mark.parametrize(
    "saving",
    [
        "np.savetxt(LOG, (g / x)[:1])",
        "with open(PATH, 'a') as log: print(g[0] / x[0], file=log)",
        "LOG.write(f'{g[0] / x[0]}\\n')",
        "note(g[0] / x[0])",
    ],
)
def test_no_edited_value_is_saved(module, tmp_path, saving):
    model = module(f"""
        PATH = {str(tmp_path / "log.txt")!r}
        LOG = open(PATH, "a")
        def note(value):
            with open(PATH, "a") as log:
                log.write(str(value) + "\\n")
        def f(x):
            return np.sum(2 * x**2)
        def gradient(x):
            g = 2 * x
            {saving}
            return g
    """)
    with model.LOG:
        assert blame_of(model).fix.strip() == "g = 4 * x"
    assert set(np.loadtxt(model.PATH)) == {2.0}


def test_an_edit_cannot_reach_a_write_that_the_code_never_did(module, tmp_path):
    (precious := tmp_path / "precious").write_text("kept")
    model = module(f"""
        import os
        def f(x):
            return np.sum(np.sin(x) * np.cos(x))
        def gradient(x):
            g = np.cos(x) ** 2
            if np.max(g) > 1:
                gone = os.remove({str(precious)!r})
                done = open({str(precious)!r} + "2", "w").close()
            return g
    """)
    assert blame_of(model).fix
    assert [each.name for each in tmp_path.glob("precious*")] == ["precious"]


def test_a_derivative_that_needs_a_program_gets_no_edit(module):
    model = module(f"""
        import subprocess
        def f(x):
            return 3 * x @ x
        def gradient(x):
            factor = float(subprocess.check_output(["echo", "3"], shell={os.name == "nt"}))
            return factor * x
    """)
    blame = blame_of(model)
    assert (blame.fix, blame.line) == ("", 5) and "start programs" in blame.unmended


def test_a_function_that_needs_its_files_does_not_keep_its_derivative_from_being_mended(module, tmp_path):
    model = module(f"""
        def f(x):
            np.save({str(tmp_path / "x.npy")!r}, x)
            return np.sum(np.load({str(tmp_path / "x.npy")!r}) ** 2)
        def gradient(x):
            return x
    """)
    assert blame_of(model).fix.strip() == "return 2 * x"
    assert np.array_equal(np.load(tmp_path / "x.npy"), X)


def test_compiled_code_gets_only_the_shapes_and_integers_that_it_got_before(module):
    model = module("""
        import os
        kernels = [eval("lambda a, n: a if np.shape(a) == (n,) else os._exit(3)")]
        def f(x):
            return np.sum(np.sin(x) + x**3)
        def gradient(x):
            n = len(x)
            slope = np.cos(x)
            return kernels[0](slope, n)
    """)
    script = f"import runpy, numpy, adcheck; m = runpy.run_path({model.__file__!r}); "
    script += "print(adcheck.check(m['f'], numpy.arange(1.0, 5), gradient=m['gradient']).explain().blame.fix)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "3 * x**2" in done.stdout


def test_an_edit_that_never_ends_is_stopped(module, monkeypatch):
    monkeypatch.setattr(limits, "LEAST_SECONDS_FOR_A_TRIAL", 0.02)
    model = module("""
        def f(x):
            return np.sum(np.sin(x) + x**3)
        def gradient(x):
            g, i = np.zeros(len(x)), 0
            while i != 3:
                g = np.cos(x)
                i += 1
            return g
    """)
    assert "3 * x**2" in blame_of(model).fix


def test_a_trial_that_ends_its_process_costs_only_the_edit(project):
    project.write("a.yaml", """
        code: |
          import os
          def f(x):
              return np.sum(np.sin(x))
          class Fragile:
              __mul__ = eval("lambda self, g: g if np.abs(g).max() <= 1 else os._exit(3)", globals())
          fragile = Fragile()
          def gradient(x):
              return fragile * np.sin(x)
        gradient: gradient
        inputs: {x: [0.5, 1.5]}
    """)  # fmt: skip
    outcome = project.subprocess("explain", "a.yaml")
    assert outcome.code == 1 and outcome.out.startswith("FAIL")
    assert "Evidence" in outcome.out and "a trial ended its process" in outcome.out


def test_no_edit_stays_in_a_compiled_jax_function(module):
    jax = pytest.importorskip("jax")
    model = module("""
        import jax
        @jax.custom_vjp
        def square(x):
            return x**2
        @jax.jit
        def slope(x):
            return 3 * x
        square.defvjp(lambda x: (square(x), x), lambda x, g: (g * slope(x),))
    """)
    blame = adcheck.check(jax.checkpoint(model.square), jax.numpy.asarray(X[:2])).explain().blame
    assert blame.fix.strip() == "return 2 * x"
    for size in (2, 3):
        assert jax.grad(lambda x: model.square(x).sum())(np.ones(size)).tolist() == [3] * size


@pytest.mark.parametrize("layout", ["csr_array", "csc_matrix", "coo_array"])
def test_a_sparse_constant_stays_whole(module, layout):
    pytest.importorskip("scipy")
    model = module(f"""
        import scipy.sparse
        def f(x, A):
            return np.sum(np.sin(A @ x))
        def gradient(x, A):
            return np.cos(A @ x)
        A = scipy.sparse.{layout}(2 * np.eye(4))
        result = adcheck.check(f, np.arange(1.0, 5), constants={{"A": A}}, gradient=gradient)
        if __name__ == "__main__":
            print(result.explain().blame.fix)
    """)
    done = subprocess.run([sys.executable, model.__file__], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "return A.T @ np.cos(A @ x)")


@pytest.mark.parametrize(
    ("saving", "is_mended"),
    [
        ("row = DB.execute(INSERT, (g[0] / x[0],))", True),
        ("row = note(g[0] / x[0])", True),
        ("row = g[0] > 3 * x[0] > 0 and DB.execute(INSERT, (g[0] / x[0],))", False),
        ("g = g / 3 * DB.execute(INSERT, (g[0] / x[0],)).rowcount", False),
    ],
)
def test_no_edited_value_reaches_a_database_that_is_open(module, saving, is_mended):
    model = module(f"""
        import sqlite3
        DB, INSERT = sqlite3.connect(":memory:"), "insert into t values (?)"
        DB.execute("create table t(ratio)")
        note = eval("lambda value: DB.execute(INSERT, (value,))", globals())
        def f(x):
            return np.sum(2 * x**2)
        def gradient(x):
            g = 2 * x
            {saving}
            return g
    """)
    with contextlib.closing(model.DB):
        blame = blame_of(model)
        assert set(model.DB.execute("select ratio from t")) <= {(2.0,)}
    assert blame.fix.strip() == "g = 4 * x" or not is_mended
    assert "sqlite3" in blame.unmended or "rowcount" not in saving


def test_a_flag_that_is_flipped_saves_nothing(module, tmp_path):
    model = module(f"""
        def f(x, save=False):
            if save:
                np.save({str(tmp_path / "saved.npy")!r}, x)
            return x @ x
        def gradient(x):
            return x
    """)
    assert blame_of(model).fix and not list(tmp_path.glob("saved*"))


def test_a_derivative_that_writes_to_a_memory_map_is_told_so(module, tmp_path):
    model = module(f"""
        KEPT = np.lib.format.open_memmap({str(tmp_path / "kept.npy")!r}, "w+", float, (4,))
        def f(x):
            return x @ x
        def gradient(x):
            KEPT[:] = x
            return 3 * KEPT
    """)
    assert "writes to a memory map" in blame_of(model).unmended


def test_edited_code_may_call_what_computes_and_nothing_else(module):
    model = module("""
        import collections, ctypes, dataclasses, functools, logging, sqlite3
        @dataclasses.dataclass
        class Layer:
            def __call__(self): ...
        class Store(sqlite3.Connection): ...
        own = [Layer, Layer(), functools.cache(Layer), functools.partial(np.sum)]
        own += [collections.namedtuple("P", "a")]
        own += [np.sin, np.ones(1).sum, [].append, len, np.random.default_rng(0).normal]
        store = Store(":memory:")
        others = [store.commit, logging.info, ctypes.pythonapi.Py_GetVersion]
    """)
    with contextlib.closing(model.store):
        assert set(map(effects.stranger, model.own)) == {""}
        assert list(map(effects.stranger, model.others)) == ["sqlite3", "logging", "ctypes"]


def test_a_file_that_the_derivative_saves_is_left_as_at_the_given_point(module, tmp_path):
    path = tmp_path / "last.npy"
    model = module(f"""
        def f(x):
            return np.sum(x**2)
        def gradient(x):
            np.save({str(path)!r}, x)
            return 3 * x
    """)
    assert blame_of(model).fix
    assert np.array_equal(np.load(path), X)
