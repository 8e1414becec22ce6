"""Choosing what `adcheck explain` runs."""

import pytest

SUITE = """
    function: np.sin
    inputs: {x: [0.5, 1]}
    scenarios:
      - {name: softmax, description: What it shows.}
      - {name: softplus, code: print('ran')}
"""


def test_explain_shows_the_evidence_for_a_pass(project):
    project.write("a.yaml", SUITE)
    outcome = project.adcheck("explain", "a.yaml::softmax")
    assert outcome.code == 0
    assert all(
        text in outcome.out for text in ("What it shows.", "reverse: pass", "forward: pass", "resolution")
    )
    assert "reverse" not in project.adcheck("explain", "a.yaml::softmax", "--backend", "forward").out


@pytest.mark.parametrize("target", ["scenarios/a.yaml", "scenarios/a.yaml::softmux", "softmax"])
def test_explain_lists_the_nearest_ids(project, target):
    project.write("scenarios/a.yaml", SUITE)
    outcome = project.adcheck("explain", target)
    assert outcome.code == 2
    assert outcome.err.splitlines()[1] == "  scenarios/a.yaml::softmax"


def test_explain_refuses_what_it_cannot_run(project):
    project.write("a.yaml", SUITE)
    project.write("bad.yaml", "nmae: x")
    other_backend = project.adcheck("explain", "a.yaml::softmax", "--backend", "manual")
    assert (other_backend.code, other_backend.err) == (
        2,
        "the backends of a.yaml::softmax are reverse, forward\n",
    )
    invalid = project.adcheck("explain", "bad.yaml::x")
    assert (invalid.code, invalid.err[:11]) == (2, "bad.yaml:1:")


def test_ctrl_c_exits_as_it_does_from_run(project, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("adcheck.explaining.explanation.explain_in_isolation", interrupted)
    project.write("a.yaml", "function: np.sin\ninputs: {x: 1}")
    assert project.adcheck("explain", "a.yaml").code == 130
