"""A rerun with other data writes no file, and starts no program, that the given call does not."""

import sys

import numpy as np
import pytest

import adcheck

X = np.array([0.3, -1.2])
WRITE = "import sys; open(sys.argv[1], 'w').write('new')"
SAVINGS = {
    "named by a count": "np.savetxt(f'run{run}.txt', x)",
    "named by a rate": "np.savetxt(f'rate{rate:.3f}.txt', x)",
    "read back": "np.savetxt(f'run{run}.txt', x); x = np.loadtxt(f'run{run}.txt')",
    "now and then": "if run % 4 == 0: np.savetxt('run4.txt', x)",
    "in a helper": "done = run % 4 == 0 and keep('run4.txt')",
    "far from the point": "done = x.max() > 1e6 and keep('run4.txt')",
    "removed": "done = run > 3 and os.remove('run4.txt')",
    "by a program": "done = run > 3 and subprocess.run([sys.executable, '-c', WRITE, 'run4.txt'])",
    "by torch": "torch.save(x, f'run{run}.txt')",
    "by torch, now and then": "done = run % 4 == 0 and torch.save(x, 'run4.txt')",
    "by torch, in a helper": "if run % 4 == 0: checkpoint()",
    "temporary": "with tempfile.TemporaryDirectory() as d: np.save(d + '/x', x); x = np.load(d + '/x.npy')",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (path := tmp_path / "results").mkdir()
    (path / "run4.txt").write_text("kept")
    monkeypatch.chdir(path)
    return path


@pytest.mark.parametrize("saving", SAVINGS.values(), ids=SAVINGS)
def test_other_data_touches_no_other_file(module, folder, saving):
    if needs_torch := "torch" in saving or "checkpoint" in saving:
        pytest.importorskip("torch")
    model = module(f"""
        import os, subprocess, sys, tempfile{", torch" * needs_torch}
        WRITE = {WRITE!r}
        def keep(name):
            with open(name, "w") as file:
                file.write("new")
        def checkpoint():
            torch.save([], "run4.txt")
        def f(x, run, rate):
            {saving}
            return rate * np.sum(np.sin(x))
        def gradient(x, run, rate):
            return -rate * np.cos(x)
    """)
    result = adcheck.check(model.f, X, constants={"run": 3, "rate": 0.5}, gradient=model.gradient)
    before = set(folder.iterdir())
    assert result.explain().blame.fix.strip() == "return rate * np.cos(x)"
    assert (set(folder.iterdir()), (folder / "run4.txt").read_text()) == (before, "kept")


@pytest.mark.skipif(sys.platform == "win32", reason="needs echo")
def test_a_program_may_be_handed_another_point(module):
    model = module("""
        import subprocess
        def f(x):
            return np.sin(float(subprocess.check_output(["echo", repr(float(x))])))
        def gradient(x):
            return -np.cos(x)
    """)
    blame = adcheck.check(model.f, 0.3, gradient=model.gradient).explain().blame
    assert blame.fix.strip() == "return np.cos(x)"


def test_shrinking_a_reproduction_touches_no_other_file(module, folder, tmp_path):
    model = module(f"""
        def f(x):
            np.savetxt({str(folder / "run")!r} + f"{{len(x)}}.txt", x)
            return np.sum(np.sin(x))
        def gradient(x):
            return -np.cos(x)
    """)
    result = adcheck.check(model.f, np.linspace(0, 1, 8), gradient=model.gradient)
    assert result.explain(repro=tmp_path / "small.yaml").explanation.repro
    assert sorted(each.name for each in folder.iterdir()) == ["run4.txt", "run8.txt"]
    assert (folder / "run4.txt").read_text() == "kept"
