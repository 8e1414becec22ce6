"""A project's commits, one after another. A harmless one is green, and a harmful one red until recorded."""

from pathlib import Path

MODEL = """
import numpy as np

DESIGN = np.random.default_rng(0).normal(size=(60, 50))
DESIGN[7, 9] = 1e-5


def log_likelihood(theta, data, scale=1.0):
    residuals = data - theta[0]
    return -np.sum(residuals**2) / (2 * scale * theta[1] ** 2) - len(data) * np.log(theta[1])


def score(theta, data, scale=1.0):
    residuals = data - theta[0]
    spread = np.sum(residuals**2) / (scale * theta[1] ** 3) - len(data) / theta[1]
    return np.array([np.sum(residuals) / (scale * theta[1] ** 2), spread])


def predict(x):
    return DESIGN @ np.sin(x)


def energy(x):
    return np.sum(x**4)


def soft(x):
    return np.log1p(np.exp(x))


def soft_slope(x):
    return [1.01, 1, 1, 1] / (1 + np.exp(-x))
"""
SUITE = """
code: |
  import model
scenarios:
  - name: likelihood
    function: model.log_likelihood
    gradient: model.score
    inputs: {theta: [0.5, 2]}
    constants: {data: {random: normal, shape: 40}}
    tags: quick
  - name: predict
    function: model.predict
    inputs: {x: {expr: "(np.arange(50.0) - 9) / 50"}}
  - name: energy
    function: model.energy
    inputs: {x: [1, 2, 3]}
    order: 2
  - name: sampled
    function: "lambda x: np.sum(np.cos(x))"
    inputs: {x: {random: normal, shape: 3}}
    points: 3
  - name: soft
    function: model.soft
    derivative: model.soft_slope
    inputs: {x: [-1, 0.5, 1, 2]}
    broken: the first entry is 1% off
"""
YAML, PY, HARMLESS = "suite.yaml", "model.py", ""
# What the gate must say, and the commit's edits.
HISTORY = [
    (HARMLESS, (YAML, "import model", "import math, model")),
    ("the value moved", (YAML, "import math,", "import os,"), (PY, "log(theta[1])", "log(theta[1] * 3)")),
    (HARMLESS, (PY, "np.sum(x**4)", "np.sum((x * x) ** 2)")),
    (HARMLESS, (PY, "theta", "beta"), (YAML, "theta", "beta")),
    (HARMLESS, (PY, "data", "y"), (YAML, "{data: {random: normal, shape: 40}}", "{y: {expr: DATA}}"), (
        YAML, "model\nscenarios", "model, zlib\n"
        "  DATA = np.random.default_rng([0, 0, zlib.crc32(b'constants.data')]).normal(size=40)\nscenarios"
    )),
    (HARMLESS, (YAML, "DATA}}", "DATA}, scale: 1.0}")),
    ("the value moved", (YAML, "scale: 1.0", "scale: 1.5")),
    ("the gradient moved", (PY, "1e-5", "1.01e-5")),
    (HARMLESS, (PY, "DESIGN @ np.sin(x)", "np.sum(DESIGN[:, ::-1] * np.sin(x)[::-1], axis=1)")),
    ("the hessian moved", (PY, "(x * x) ** 2)", "(x * x) ** 2) + (x[0] - 1) ** 2")),
    (HARMLESS, (YAML, "[1, 2, 3]", "{expr: 'np.arange(1.0, 4)'}")),
    ("the inputs are not the recorded ones", (YAML, "arange(1.0, 4)", "arange(1.0, 3)")),
    ("`order` was dropped", (YAML, "    order: 2\n", "")),
    (HARMLESS, (YAML, "points: 3", "points: 4\n    description: more points\n    timeout: 90")),
    ("at point 2 is no longer checked", (YAML, "points: 4", "points: 2")),
    ("the inputs are not", (YAML, "points: 2", "points: 2\n    seed: 1")),
    (HARMLESS, (YAML, "tags: quick", "tags: quick\n    tolerance: {rtol: 1e-8}")),
    ("`tolerance.rtol` was 1e-08 and is 0.1", (YAML, "1e-8}", "0.1}")),
    ("the value moved", (PY, "beta[1] * 3", "beta[1] * 3.001")),
    ("`tolerance.atol` was added", (YAML, "0.1}", "0.1, atol: 1}")),
    ("the value moved", (PY, "beta[1] * 3.001", "beta[1] * 3.002")),
    (HARMLESS, (YAML, "\n    tolerance: {rtol: 0.1, atol: 1}", "")),
    ("`budget.calls` was added", (YAML, "tags: quick", "budget: {calls: 5000}")),
    (HARMLESS, (YAML, "calls: 5000", "calls: 9000")),
    (HARMLESS, (YAML, "the first entry is 1% off", "see the tracker")),
    (HARMLESS, (PY, "[1.01,", "[1.008,")),
    ("where the truth is", (PY, "[1.008,", "[1.012,")),
    ("2 entries are wrong, where 1 was", (PY, "[1.012, 1,", "[1.012, 1.01,")),
    ("it was wrong only in", (PY, "[1.012, 1.01, 1,", "[1, 1.01, 1.01,")),
    ("largest relative error was 0.01", (PY, "[1, 1.01,", "[1, -1,")),
    ("the value moved", (PY, "np.log1p(np.exp(x))", "np.log1p(np.exp(x)) + 1")),
    ("was broken, now skipped", (YAML, "see the tracker", "see the tracker\n    requires: absent_package")),
    (HARMLESS, (YAML, "\n    requires: absent_package", "")),
    (HARMLESS, (PY, "[1, -1, 1.01, 1] /", "1 /"), (YAML, "    broken: see the tracker\n", "")),
    (HARMLESS, (YAML, "name: energy\n", "name: energy\n    backends: [forward, reverse, compiled]\n")),
    ("no longer among its backends", (YAML, "[forward, reverse, compiled]", "[reverse]")),
    (HARMLESS, (YAML, "name: energy\n", "name: energy\n    expect: {value: 17}\n")),
    ("`expect.value` was dropped", (YAML, "    expect: {value: 17}\n", "")),
    ("`reference` was added", (YAML, "name: energy\n", "name: energy\n    reference: model.energy\n")),
    ("was pass, now fail", (PY, "/ beta[1]\n", "/ beta[1] + 1\n")),
    ("`broken` was added", (YAML, "gradient: model.score", "gradient: model.score\n    broken: later")),
    ("vanished", (YAML, "name: sampled", "name: drawn")),
]  # fmt: skip


def test_a_history_of_harmless_and_harmful_commits(project, record, gate):
    project.write(PY, MODEL)
    project.write(YAML, SUITE)
    record(YAML)
    for said, *edits in HISTORY:
        for path, old, new in edits:
            assert old in Path(path).read_text()
            project.write(path, Path(path).read_text().replace(old, new))
        code, changes = gate(YAML)
        regressions = [message for kind, _, message in changes if kind == "regression"]
        assert code == bool(said) and said in "".join(regressions), (edits, changes)
        accepted = project.adcheck("run", YAML, "--baseline", "b.json", "--update-baseline").out
        assert all(each in accepted.partition("Accepted:")[2] for each in regressions)
        assert gate(YAML) == (0, []), edits
