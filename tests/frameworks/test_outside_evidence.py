"""A sample of benchmarks/frameworks.py, which also keeps that working."""

import numpy as np
import pytest
from frameworks import FRAMEWORKS, judge


@pytest.mark.parametrize(("framework", "stride"), [("torch", 12), ("jax", 40)])
def test_right_derivatives_pass_and_planted_faults_fail(framework, stride):
    pytest.importorskip(framework)
    for case in FRAMEWORKS[framework][0]()[::stride]:
        outcomes = judge(case, framework, np.float32, seed=0, order=1)
        assert "wrong gradient" in outcomes and not any(outcomes.values()), case.name
