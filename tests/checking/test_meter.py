"""A long check shows its progress on a terminal, and nowhere else."""

import io
import re
import sys

import numpy as np
import pytest
from clocks import Clock

import adcheck
from adcheck.meter import Effort, Meter

X = np.linspace(0.2, 1.5, 30)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def check_taking(seconds_per_call, monkeypatch):
    f = Clock(monkeypatch).slowed(lambda x: np.sum(np.exp(x)), seconds_per_call)
    return adcheck.check(f, X, gradient=lambda x: np.exp(x) * np.linspace(1, 2, 30))


def drawn_on(stream, seconds_per_call, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    check_taking(seconds_per_call, monkeypatch)
    return stream.getvalue()


def test_a_long_check_draws_its_calls_and_then_erases_them(monkeypatch):
    drawn = drawn_on(Terminal(), 0.5, monkeypatch)
    assert re.search(r"adcheck: \d+ calls, \d+ of 30 entries, \d+ s", drawn)
    assert drawn.endswith("\x1b[2K")


def test_a_quick_check_draws_nothing(monkeypatch):
    assert drawn_on(Terminal(), 1e-4, monkeypatch) == ""


def test_nothing_is_drawn_into_a_pipe(monkeypatch):
    assert drawn_on(io.StringIO(), 0.5, monkeypatch) == ""


def test_a_worker_relays_its_progress_at_intervals_and_then_the_end(monkeypatch):
    told = []
    monkeypatch.setattr(Meter, "relay", told.append)
    check_taking(0.02, monkeypatch)
    *efforts, end = told
    seconds, calls, settled, _ = np.transpose(efforts)
    assert end is None and seconds[0] > 1
    assert np.diff(seconds).min() >= 0.2 and np.diff(calls).min() > 0 and settled[-1] > settled[0]


def test_a_quick_check_relays_nothing(monkeypatch):
    told = []
    monkeypatch.setattr(Meter, "relay", told.append)
    check_taking(1e-4, monkeypatch)
    assert told == []


@pytest.mark.parametrize(
    ("effort", "words"),
    [
        (Effort(12.3, 4500, 1200, 30000), "4,500 calls, 1,200 of 30,000 entries, 12 s"),
        (Effort(2.0, 3, 0, 0), "3 calls, 2 s"),
    ],
)
def test_entries_are_mentioned_once_they_are_known(effort, words):
    assert str(effort) == words
