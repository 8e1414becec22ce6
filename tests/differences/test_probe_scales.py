"""What a probe learns of sizes, and keeps from vast ones."""

import numpy as np
from probes import line_of, probe_of

from adcheck.differences.tread import Tread


def test_a_tiny_input_hints_at_a_length_only_if_it_bends_the_output():
    assert probe_of(lambda x: x[0] + (1e20 * x[1]) ** 2, [1, 1e-20]).lengths.tolist() == [1, 1e-20]
    for function in (lambda x: x[0] + x[1] ** 2, lambda x: x[0] * x[1]):
        assert probe_of(function, [1, 1e-20]).lengths.tolist() == [1, 1]


def test_noise_that_dwarfs_an_output_is_not_learnt():
    probe = probe_of(lambda x: [2, 0, 1e12], [1])
    probe.raise_noise(np.full(3, 1e6), np.ones(3, bool))
    assert (probe.noise == 1e6).tolist() == [False, True, True]


def test_the_end_of_a_tread_is_found_where_squares_of_steps_overflow():
    tread = Tread(line_of(lambda x: x > 1e200, [1]), 0, 1e-16)
    assert 1e200 < tread.flat_for(0, 1, 1e250) < 2e200
